"""Each customer's events across their sessions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextitem.base.settings import microseconds
from nextitem.data.arrays import changes, offsets_of, ranges, stable_order
from nextitem.data.log import Log

DAY = microseconds("1d")
_SAMPLE_EVENTS = 200_000


@dataclass(frozen=True)
class Customers:
    """`log` has times and users. It is regrouped only when a model first asks, since most never do."""

    log: Log

    @classmethod
    def of(cls, log: Log) -> "Customers | None":
        return None if log.times is None or log.users is None else cls(log)

    @classmethod
    def of_records(cls, records: Log) -> "Customers":
        return cls(replace(records, users=np.arange(len(records.lengths), dtype=np.int32)))

    @cached_property
    def records(self) -> Log:
        """Sequence `u` has the events of user `u`, oldest first."""
        log = self.log
        assert log.users is not None and log.times is not None
        users = log.spread(log.users)
        events = np.flatnonzero(users >= 0)
        for key in log.times, users:
            events = events[stable_order(key[events])]
        return replace(log.select(events, offsets_of(np.bincount(users[events]))), users=None)

    def before(self, users: np.ndarray, times: np.ndarray, most: int) -> Log:
        """For each of these users, their last events before that time. An unknown user has none."""
        records = self.records
        assert records.times is not None
        is_known = (users >= 0) & (users < len(records.offsets) - 1)
        starts = records.offsets[np.where(is_known, users, 0)]
        stops = records.offsets[np.where(is_known, users + 1, 0)]
        counts = [np.searchsorted(records.times[a:b], time) for a, b, time in zip(starts, stops, times, strict=True)]
        lengths = np.minimum(np.array(counts, np.int64), most)
        return records.select(ranges(starts + counts - lengths, lengths), offsets_of(lengths))


def by_customer(log: Log) -> Log:
    """A sequence for each user where the log has users and times, or else the log's own sequences."""
    customers = Customers.of(log)
    return customers.records if customers and len(customers.records) else log


def rebuy_share(log: Log) -> float:
    """The share of purchases that repeat one of an earlier day, among a sample of the customers. `log` has times."""
    owners = np.arange(len(log.lengths)) if log.users is None else log.users
    sample = log.keep(log.spread((owners >= 0) & (owners % (1 + len(log) // _SAMPLE_EVENTS) == 0)))
    assert sample.times is not None
    customers, days = sample.spread(owners), sample.times // DAY
    order = np.lexsort((days, sample.items, customers))
    pairs = customers[order], sample.items[order]
    return float(1 - changes(*pairs).sum() / changes(*pairs, days[order]).sum()) if len(order) else 0
