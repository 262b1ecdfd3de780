"""What each user has met: in any session, and with any action or rating, whatever a model reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged, changes, distinct_pairs, offsets_of
from nextitem.data.log import Log


@dataclass(frozen=True)
class Seen:
    """Pairs of a user and an item, which may repeat."""

    users: np.ndarray
    items: np.ndarray
    actions: np.ndarray | None = None  # -1 where unknown

    @classmethod
    def of(cls, log: Log) -> Seen:
        users = np.full(len(log), -1) if log.users is None else log.spread(log.users)
        return cls.of_events(users, log, users >= 0)

    @classmethod
    def of_events(cls, users: np.ndarray, events: Log, mask: np.ndarray) -> Seen:
        """`users` has one for each event."""
        return cls(users[mask], events.items[mask], None if events.actions is None else events.actions[mask])

    def __add__(self, other: Seen) -> Seen:
        actions = None if self.actions is None or other.actions is None else np.append(self.actions, other.actions)
        return Seen(np.append(self.users, other.users), np.append(self.items, other.items), actions)

    def distinct(self) -> Seen:
        """Without repeats, and ascending."""
        if self.actions is None:
            return Seen(*distinct_pairs(self.users, self.items))
        columns = self.users, self.items, self.actions + 1
        shape = [int(column.max(initial=0)) + 1 for column in columns]
        keys = np.sort(np.ravel_multi_index(columns, shape))
        users, items, actions = np.unravel_index(keys[changes(keys)], shape)
        return Seen(users.astype(np.int32), items.astype(np.int32), (actions - 1).astype(np.int16))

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
        stored = {name: arrays.pop(full) for name in vars(NOTHING_SEEN) if (full := f"seen.{key}.{name}") in arrays}
        return cls(**stored) if stored else NOTHING_SEEN


NOTHING_SEEN = Seen(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int16))
