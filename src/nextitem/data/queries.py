"""The one kind of query that training, evaluation and serving all use."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nextitem.data.arrays import Ragged, offsets_of, ranges
from nextitem.data.customers import Customers
from nextitem.data.log import Log


@dataclass(frozen=True)
class Queries:
    """Query `q` has as its history the events of sequence `sequences[q]` that come before event `ends[q]`.

    Prefixes of a sequence share its events, so memory grows with events and not with their square.
    The log holds only what the model may read: input events on items that it knows.
    """

    log: Log
    sequences: np.ndarray
    ends: np.ndarray
    targets: Ragged | None = None
    candidates: Ragged | None = None  # where given, only these are ranked
    excluded: Ragged | None = None
    barred: np.ndarray | None = None  # items excluded from every query
    customers: Customers | None = None  # where to look up the earlier sessions of a query's user
    readable: np.ndarray | None = None  # for each item, whether it may be read there; by default all may

    @classmethod
    def whole(cls, log: Log) -> Queries:
        """One query for each sequence, with all of it as the history."""
        return cls(log, np.arange(len(log.offsets) - 1), log.offsets[1:])

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def starts(self) -> np.ndarray:
        return self.log.offsets[self.sequences]

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def users(self) -> np.ndarray | None:
        return None if self.log.users is None else self.log.users[self.sequences]

    def take(self, rows: np.ndarray) -> Queries:
        targets, candidates, excluded = (
            None if part is None else part.take(rows) for part in (self.targets, self.candidates, self.excluded)
        )
        return replace(
            self,
            sequences=self.sequences[rows],
            ends=self.ends[rows],
            targets=targets,
            candidates=candidates,
            excluded=excluded,
        )

    def sample(self, most: int) -> Queries:
        """At most this many queries; always the same ones."""
        if len(self) <= most:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), most, replace=False)))

    def recent(self, most: int) -> tuple[Ragged, np.ndarray]:
        """The last items of each history, and for each its age in steps: 0 for the latest."""
        lengths = np.minimum(self.lengths, most)
        events = ranges(self.ends - lengths, lengths)
        return Ragged(offsets_of(lengths), self.log.items[events]), np.repeat(self.ends - 1, lengths) - events

    def customer_record(self, most: int) -> Log:
        """Return a sequence for each query: its user's earlier sessions, and then its own history.

        Args:
            most: How many of the latest events to take from each of the two.
        """
        lengths = np.minimum(self.lengths, most)
        own = replace(self.log.select(ranges(self.ends - lengths, lengths), offsets_of(lengths)), users=None)
        if self.customers is None or self.users is None or self.log.times is None:
            return own
        earlier = self.customers.before(self.users, self.log.times[self.starts], most)
        if self.readable is not None:
            earlier = earlier.keep(self.readable[earlier.items])
        return earlier.followed_by(own)

    def reading_only(self, readable: np.ndarray) -> Queries:
        """Return the same queries for a model that knows fewer items. Some histories may become empty.

        Args:
            readable: For each item, whether the model knows it.
        """
        events = ranges(self.starts, self.lengths)
        kept = readable[self.log.items[events]]
        if kept.all():
            return replace(self, readable=readable)
        log = replace(self.log.select(events, offsets_of(self.lengths)), users=self.users).keep(kept)
        return replace(self, log=log, sequences=np.arange(len(self)), ends=log.offsets[1:], readable=readable)
