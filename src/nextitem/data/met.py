"""What each customer has met, and with which action. Business rules read it, and no model does."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.seen import Seen


@dataclass(frozen=True)
class Met:
    items: Ragged  # a list for each customer
    actions: np.ndarray  # beside the items: places in `names`, or -1
    names: list[str]  # every action of the events, read by a model or not

    @classmethod
    def of(cls, seen: Seen, names: list[str]) -> Met:
        if seen.actions is None:
            return cls(Ragged.of([]), np.empty(0, np.int16), names)
        seen = seen.distinct()
        assert seen.actions is not None
        return cls(Ragged(offsets_of(np.bincount(seen.users)), seen.items), seen.actions, names)

    def with_actions(self, customers: np.ndarray, names: Collection[str]) -> Ragged:
        """For each of these customers, the items that they met with any of these actions. -1 has met none."""
        actions = Ragged(self.items.offsets, self.actions).take_or_empty(customers)
        is_kept = np.array([name in names for name in self.names] + [False])[actions.values]
        return Ragged(offsets_of(is_kept)[actions.offsets], self.items.take_or_empty(customers).values[is_kept])

    def arrays(self) -> Arrays:
        return {
            "met.offsets": self.items.offsets,
            "met.items": self.items.values,
            "met.actions": self.actions,
            "met.names": np.frombuffer(json.dumps(self.names).encode(), np.uint8),
        }

    @classmethod
    def pop_from(cls, arrays: Arrays) -> Met | None:
        """Format version 1 stored none."""
        if "met.names" not in arrays:
            return None
        items = Ragged(arrays.pop("met.offsets"), arrays.pop("met.items"))
        return cls(items, arrays.pop("met.actions"), json.loads(arrays.pop("met.names").tobytes()))
