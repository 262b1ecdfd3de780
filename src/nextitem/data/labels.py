"""All that the tables tell of the items' categories and attributes. Business rules read it, and no model does."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged

CATEGORY = "category"  # the attribute whose values are the taxonomy's paths, their beginnings and their levels


@dataclass(frozen=True)
class Labels:
    categories: np.ndarray  # each item's finest category, or -1
    members: Ragged  # for each value of each attribute in turn, the items that have it
    vocabulary: np.ndarray  # the bytes of {attribute: [value, ...]} in JSON, parsed only when a rule asks

    @classmethod
    def of(cls, categories: np.ndarray, members: Ragged, values: dict[str, list[str]]) -> Labels:
        return cls(categories, members, np.frombuffer(json.dumps(values).encode(), np.uint8))

    @cached_property
    def values(self) -> dict[str, dict[str, int]]:
        """For each attribute its values, each with its place in `members`."""
        found = {}
        first = 0
        for attribute, values in json.loads(self.vocabulary.tobytes()).items():
            found[attribute] = {value: place for place, value in enumerate(values, first)}
            first += len(values)
        return found

    def arrays(self) -> Arrays:
        return {
            "labels.categories": self.categories,
            "labels.offsets": self.members.offsets,
            "labels.items": self.members.values,
            "labels.vocabulary": self.vocabulary,
        }

    @classmethod
    def pop_from(cls, arrays: Arrays) -> Labels | None:
        """Format version 1 stored none."""
        if "labels.vocabulary" not in arrays:
            return None
        members = Ragged(arrays.pop("labels.offsets"), arrays.pop("labels.items"))
        return cls(arrays.pop("labels.categories"), members, arrays.pop("labels.vocabulary"))
