"""Put events in order within their sequences."""

from itertools import pairwise

import numpy as np
import polars as pl

from nextitem.data.arrays import changes, offsets_of, order_by, ranges, run_offsets, stable_order
from nextitem.prepare.ties import EventHashes, in_a_set, seeded_keys, shuffle_sets

_BY_ID = 0.95  # the share of tied neighbours that must follow the ids
_ENOUGH_TIES = 10
_RUN = 2**16


def sort_events(rows: np.ndarray, owners: np.ndarray, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows by owner and then by the keys. Also marks each row that does not tie with the one before it."""
    rows = rows[stable_order(owners[rows])]
    first = changes(owners[rows])
    sorted_keys = [key[rows] for key in keys]
    # Sorting a run of whole sequences at a time stays in cache.
    starts = np.flatnonzero(first)
    for start, end in pairwise([*starts[changes(starts // _RUN)], len(rows)] if keys else []):
        groups, run_keys = np.cumsum(first[start:end]), [key[start:end] for key in sorted_keys]
        if any(((key[1:] < key[:-1]) & ~first[start + 1 : end]).any() for key in run_keys):
            order = order_by([groups, *run_keys])
            for column in rows[start:end], *run_keys:
                column[:] = column[order]
    return rows, first | changes(*sorted_keys) if keys else np.ones(len(rows), bool)


def oldest_first(
    rows: np.ndarray, first: np.ndarray, times: np.ndarray | None, hashes: EventHashes | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with their sequences in the order in which those start, and the sequences' offsets."""
    offsets = run_offsets(first)
    first_rows = rows[offsets[:-1]]
    starts = first_rows if times is None else times[first_rows]
    order = order_by([starts, hashes.keys(first_rows)] if hashes else [starts])
    lengths = np.diff(offsets)[order]
    return rows[ranges(offsets[order], lengths)], offsets_of(lengths)


def shuffle_ties_by_id(
    rows: np.ndarray, opens: np.ndarray, owners: np.ndarray, items: np.ndarray, item_ids: pl.Series, seed: int
) -> bool:
    """Ordered ties keep file order, unless that just follows the item ids: a model would learn to count."""
    tied = np.flatnonzero(~opens)
    if not _follows_ids(items[rows[tied - 1]], items[rows[tied]], item_ids):
        return False
    members = rows[in_a_set(opens)]
    pairs = owners[members].astype(np.uint64) << 32 | items[members].astype(np.uint64)
    shuffle_sets(rows, opens, [seeded_keys(pairs, seed)])
    return True


def _follows_ids(earlier: np.ndarray, later: np.ndarray, item_ids: pl.Series) -> bool:
    different = earlier != later
    if different.sum() < _ENOUGH_TIES:
        return False
    # Padded to one width, ids sort as numbers do, with or without a prefix.
    as_numbers = item_ids.str.pad_start(int(item_ids.str.len_chars().to_numpy().max()), "\0")
    for spelling in item_ids, as_numbers:
        rank = spelling.rank("dense").to_numpy()
        rising = (rank[earlier] < rank[later]).sum() / different.sum()
        if max(rising, 1 - rising) >= _BY_ID:
            return True
    return False
