"""What each user has met: in any session, and with any action or rating, whatever a model reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged, distinct_pairs, offsets_of
from nextitem.data.log import Log


@dataclass(frozen=True)
class Seen:
    """Pairs of a user and an item, which may repeat."""

    users: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, log: Log) -> Seen:
        users = np.full(len(log), -1) if log.users is None else log.spread(log.users)
        return cls(users[users >= 0], log.items[users >= 0])

    def __add__(self, other: Seen) -> Seen:
        return Seen(np.append(self.users, other.users), np.append(self.items, other.items))

    def by_user(self, users: int, items: int) -> Ragged:
        """Each user's distinct items, of those with the first so many numbers."""
        known = self.items < items
        owners, values = distinct_pairs(self.users[known], self.items[known])
        return Ragged(offsets_of(np.bincount(owners, minlength=users)), values)

    def arrays(self, key: str = "user") -> Arrays:
        return {f"seen.{key}.{name}": array for name, array in vars(self).items()}

    @classmethod
    def pop_from(cls, arrays: Arrays, key: str = "user") -> Seen:
        """Format version 1 stored none."""
        return cls(*(arrays.pop(f"seen.{key}.{name}", NOTHING_SEEN.items) for name in ("users", "items")))


NOTHING_SEEN = Seen(np.empty(0, np.int32), np.empty(0, np.int32))
