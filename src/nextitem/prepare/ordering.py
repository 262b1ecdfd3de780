"""Put events in order within their sequences."""

from itertools import pairwise

import numpy as np
import polars as pl

from nextitem.core.arrays import changes, stable_order

_BY_ID = 0.95  # the share of tied neighbours that must follow the ids
_ENOUGH_TIES = 10
_RUN = 2**16


def order_events(
    rows: np.ndarray, owners: np.ndarray, keys: list[np.ndarray], items: np.ndarray, item_ids: pl.Series, seed: int
) -> tuple[np.ndarray, int, bool]:
    """Sort the rows by owner and then by the keys. Also gives the number of ties, and whether they were shuffled.

    Ties keep file order, unless that order just follows the item ids: a model would learn to count.
    """
    rows = rows[stable_order(owners[rows])]
    first = changes(owners[rows])
    sorted_keys = [key[rows] for key in keys]
    # Sorting a run of whole sequences at a time stays in cache.
    starts = np.flatnonzero(first)
    for start, end in pairwise([*starts[changes(starts // _RUN)], len(rows)] if keys else []):
        groups, run_keys = np.cumsum(first[start:end]), [key[start:end] for key in sorted_keys]
        if any(((key[1:] < key[:-1]) & ~first[start + 1 : end]).any() for key in run_keys):
            order = np.arange(end - start)
            for key in [*reversed(run_keys), groups]:
                order = order[stable_order(key[order])]
            for column in rows[start:end], *run_keys:
                column[:] = column[order]
    if not keys:
        return rows, 0, False
    first |= changes(*sorted_keys)
    del sorted_keys
    tied = np.flatnonzero(~first)
    if not _follows_ids(items[rows[tied - 1]], items[rows[tied]], item_ids):
        return rows, len(tied), False
    in_tie = ~first
    in_tie[tied - 1] = True
    places = np.flatnonzero(in_tie)
    members = rows[places]
    shuffle = stable_order(_hash(owners[members], items[members], seed))
    rows[places] = members[shuffle[stable_order(np.cumsum(first[places])[shuffle])]]
    return rows, len(tied), True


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


def _hash(owners: np.ndarray, items: np.ndarray, seed: int) -> np.ndarray:
    """SplitMix64's finaliser. Unlike polars' hash, it is the same in every version."""
    mixed = (owners.astype(np.uint64) << 32 | items.astype(np.uint64)) + np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> shift) * np.uint64(factor)
    return (mixed >> 33).astype(np.int64)
