"""Events with one time, such as an invoice's lines, have no order. The order in the file must not reach a model."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from nextitem.data.arrays import changes, order_by
from nextitem.data.log import Log

_HASHED_CHARACTERS = 40
_SAMPLE_ROWS = 200_000
_LEAST_LATER_SHARE = 0.2


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Unlike polars' hash, it is the same in every version."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values = (values ^ values >> shift) * np.uint64(factor)
    return values


def hash_ids(ids: pl.Series) -> np.ndarray:
    """A number for each id that depends on its spelling alone, and not on the other ids or their order."""
    tails = ids.str.tail(_HASHED_CHARACTERS)
    words = -(-int(tails.str.len_bytes().to_numpy().max(initial=1)) // 8)
    padded = pc.ascii_rpad(tails.to_arrow().cast(pa.large_string()), 8 * words, "\0")
    columns = np.frombuffer(padded.buffers()[2], np.uint64, len(ids) * words).reshape(-1, words).T
    return np.sum([mix(column * np.uint64(2 * place + 1)) for place, column in enumerate(columns)], axis=0)


def shuffle_sets(rows: np.ndarray, opens_set: np.ndarray, keys: list[np.ndarray]) -> None:
    """Sort the rows of each set in place. `keys` have a value for each row of `in_a_set`, the first deciding."""
    places = in_a_set(opens_set)
    order = order_by([np.cumsum(opens_set[places]), *keys])
    rows[places] = rows[places][order]


def in_a_set(opens_set: np.ndarray) -> np.ndarray:
    """The places of the events that share their time with another of their sequence."""
    return np.flatnonzero(~(opens_set & np.append(opens_set[1:], True)))


def are_single_baskets(owners: np.ndarray, times: np.ndarray) -> bool:
    """Whether most sequences are one set each, so that hardly any event has an earlier one to be predicted from."""
    sampled = (owners >= 0) & (owners % (1 + len(owners) // _SAMPLE_ROWS) == 0)
    owners, times = owners[sampled], times[sampled]
    order = np.lexsort((times, owners))
    opens = changes(owners[order])
    is_later = times[order] > times[order][opens][np.cumsum(opens) - 1]
    return bool(is_later.sum() < _LEAST_LATER_SHARE * (~opens).sum())


def has_returning_customers(sessions: np.ndarray, users: np.ndarray, times: np.ndarray) -> bool:
    """Whether each session is one basket, and a customer's earlier baskets are there to predict it from."""
    are_known = bool((users >= 0).mean() > 0.5)
    return are_known and are_single_baskets(sessions, times) and not are_single_baskets(users, times)


class EventHashes:
    """A random order that depends on the events alone, so that the same rows in any order give the same sequences."""

    def __init__(self, events: Log, item_ids: pl.Series, owners: np.ndarray, owner_ids: pl.Series) -> None:
        """`events` and `owners` have a value for each row of the events table."""
        self._events = events
        self._owners = owners
        self._owner_hashes = np.append(hash_ids(owner_ids), np.uint64(0))  # the last is for blank ids
        self._item_hashes = hash_ids(item_ids)

    def keys(self, rows: np.ndarray, seed: int = 0) -> np.ndarray:
        """Equal for the rows with one owner, time and item."""
        assert self._events.times is not None
        owners = self._owner_hashes[self._owners[rows]]
        moments = mix(owners + self._events.times[rows].view(np.uint64))
        return seeded_keys(moments + self._item_hashes[self._events.items[rows]], seed)

    def shuffle(self, rows: np.ndarray, opens_set: np.ndarray, parts: np.ndarray | None, seed: int) -> None:
        """Order each set in place. Under a given split, its training events stay first."""
        members = rows[in_a_set(opens_set)]
        ratings = None if self._events.ratings is None else self._events.ratings.view(np.int32)
        keys = [] if parts is None else [parts[members]]
        keys.append(self.keys(members, seed))
        keys += [column[members] for column in (self._events.actions, ratings) if column is not None]
        shuffle_sets(rows, opens_set, keys)


def seeded_keys(values: np.ndarray, seed: int) -> np.ndarray:
    return (mix(values + np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)) >> 33).astype(np.int64)


def once_in_each_set(log: Log, is_target: np.ndarray) -> np.ndarray:
    """An item that a set holds twice is one target. Its events lie side by side."""
    assert log.times is not None
    targets = np.flatnonzero(is_target)
    is_first = np.zeros(len(log), bool)
    is_first[targets] = changes(log.sequences[targets], log.times[targets], log.items[targets])
    return is_first
