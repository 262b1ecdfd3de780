"""Ordered sequences of events, as integer arrays."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import changes, offsets_of, owners_of, ranges


@dataclass(frozen=True)
class Log:
    """Sequence `s` (a session, or a user's whole history) is the events `offsets[s]:offsets[s + 1]`, oldest first."""

    offsets: np.ndarray
    items: np.ndarray
    actions: np.ndarray | None = None  # -1 where unknown
    ratings: np.ndarray | None = None  # NaN where unknown
    times: np.ndarray | None = None
    users: np.ndarray | None = None  # one per sequence, -1 where unknown

    def __len__(self) -> int:
        return len(self.items)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def sequences(self) -> np.ndarray:
        """The sequence of each event."""
        return owners_of(self.offsets)

    def count(self, mask: np.ndarray) -> np.ndarray:
        """How many events of each sequence the mask holds."""
        return np.diff(_running_count(mask)[self.offsets]).astype(np.int64)

    def count_before(self, mask: np.ndarray) -> np.ndarray:
        """For each event, how many earlier events of its sequence the mask holds."""
        before = _running_count(mask)
        before[:-1] -= self.spread(before[self.offsets[:-1]])
        return before[:-1]

    @property
    def opens_set(self) -> np.ndarray:
        """True at each event whose time differs from that of the one before it in its sequence."""
        assert self.times is not None
        opens = np.append(changes(self.times), True)
        opens[self.offsets] = True
        return opens[:-1]

    def set_starts(self) -> np.ndarray:
        """For each event, the first event of its sequence that has the same time."""
        return np.maximum.accumulate(np.where(self.opens_set, np.arange(len(self)), 0))

    def count_earlier(self, mask: np.ndarray, as_sets: bool) -> np.ndarray:
        """As `count_before`. With `as_sets`, an event at the same time is not an earlier one."""
        return self.count_before(mask)[self.set_starts()] if as_sets else self.count_before(mask)

    def spread(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, self.lengths)

    def keep(self, mask: np.ndarray) -> Log:
        """Only these events. Sequences keep their numbers, so some may be empty."""
        return self if mask.all() else self.select(mask, _running_count(mask)[self.offsets].astype(np.int64))

    def select(self, events: np.ndarray, offsets: np.ndarray) -> Log:
        optional = (None if column is None else column[events] for column in (self.actions, self.ratings, self.times))
        actions, ratings, times = optional
        return Log(offsets, self.items[events], actions, ratings, times, self.users)

    def padded(self, sequences: int) -> Log:
        """With empty sequences at the end, up to this many."""
        more = sequences + 1 - len(self.offsets)
        users = None if self.users is None else np.pad(self.users, (0, more), constant_values=-1)
        return replace(self, offsets=np.pad(self.offsets, (0, more), "edge"), users=users)

    def latest(self, owners: np.ndarray, count: int) -> Log:
        """For each of `count` owners their last sequence that has events. `owners` has one per sequence, or -1."""
        last, candidates = np.full(count + 1, -1), np.flatnonzero(self.lengths[: len(owners)])
        np.maximum.at(last, owners[candidates], candidates)
        return self.take(last[:-1])

    def take(self, sequences: np.ndarray) -> Log:
        """-1 gives an empty sequence, of no user."""
        lengths = np.append(self.lengths, 0)[sequences]
        taken = self.select(ranges(self.offsets[sequences], lengths), offsets_of(lengths))
        return replace(taken, users=None if self.users is None else np.append(self.users, -1)[sequences])

    def followed_by(self, other: Log) -> Log:
        """Each sequence, and then the same one of `other`."""
        places = np.repeat(self.offsets[1:], other.lengths)

        def joined(own: np.ndarray | None, more: np.ndarray | None, blank: np.generic) -> np.ndarray | None:
            if own is None and more is None:
                return None
            return np.insert(np.full(len(self), blank) if own is None else own, places, blank if more is None else more)

        actions = joined(self.actions, other.actions, np.int16(-1))
        ratings = joined(self.ratings, other.ratings, np.float32("nan"))
        items = np.insert(self.items, places, other.items)
        times = None if self.times is None or other.times is None else np.insert(self.times, places, other.times)
        return Log(self.offsets + other.offsets, items, actions, ratings, times, self.users)

    @classmethod
    def pop_from(cls, arrays: Arrays, prefix: str = "") -> Log:
        """Take a log's columns out of the arrays that were stored with `vars(log)`."""
        return cls(
            **{field.name: arrays.pop(prefix + field.name) for field in fields(cls) if prefix + field.name in arrays}
        )


def _running_count(mask: np.ndarray) -> np.ndarray:
    """As `offsets_of`, in half the memory."""
    counts = np.zeros(len(mask) + 1, np.int32)
    counts[1:] = mask
    return np.cumsum(counts, out=counts)
