"""The rules that go by the items' categories. They act on a block of scores, [items, queries]."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import Ragged, offsets_of, stable_order
from nextitem.data.queries import Queries


@dataclass(frozen=True)
class Categories:
    of_items: np.ndarray  # -1 for an item without one

    @cached_property
    def members(self) -> Ragged:
        """Each category's items, ascending."""
        items = np.flatnonzero(self.of_items >= 0)
        return Ragged(offsets_of(np.bincount(self.of_items[items])), items[stable_order(self.of_items[items])])

    def of_latest(self, queries: Queries) -> np.ndarray:
        """The category of each query's latest item, or -1."""
        found = np.full(len(queries), -1, np.int32)
        has_items = queries.lengths > 0
        found[has_items] = self.of_items[queries.log.items[queries.ends[has_items] - 1]]
        return found


@dataclass(frozen=True, kw_only=True)
class CategoryQueries(Queries):
    """Queries whose lists keep to the category of their latest item, or have only so many items of each."""

    categories: Categories
    same_category: bool
    max_per_category: int | None

    def keep_to_category(self, scores: np.ndarray) -> None:
        if self.same_category:
            _keep_to(scores, self.categories.of_items, self.categories.of_latest(self))

    def cap_categories(self, scores: np.ndarray, k: int) -> None:
        """Leave each category its best items. `k` is the last rank that matters."""
        if self.max_per_category is not None and self.max_per_category < k:
            members = self.categories.members
            _cap(scores, members.offsets, members.values, self.max_per_category)


@njit(cache=True, nogil=True)
def _keep_to(scores: np.ndarray, categories: np.ndarray, wanted: np.ndarray) -> None:
    for item in range(len(scores)):
        row = scores[item]
        category = categories[item]
        for query in range(len(row)):
            is_kept = (wanted[query] == category) | (wanted[query] < 0)
            row[query] = row[query] if is_kept else np.float32(-np.inf)


@njit(cache=True, nogil=True)
def _cap(scores: np.ndarray, offsets: np.ndarray, members: np.ndarray, most: int) -> None:
    """The inner loops run over the queries without a branch, so that they are vectorised."""
    width = scores.shape[1]
    top = np.empty((most, width), np.float32)
    sinking = np.empty(width, np.float32)
    ties = np.empty(width, np.int32)
    for category in range(len(offsets) - 1):
        items = members[offsets[category] : offsets[category + 1]]
        if len(items) <= most:
            continue
        top[:] = -np.inf
        for item in items:
            for query in range(width):
                sinking[query] = scores[item, query]
            for place in range(most):
                for query in range(width):
                    held = top[place, query]
                    score = sinking[query]
                    top[place, query] = score if score > held else held
                    sinking[query] = held if score > held else score
        # Of the items that equal the bar, the lower numbers take the places that are left.
        bars = top[most - 1]
        ties[:] = 0
        for place in range(most):
            for query in range(width):
                ties[query] += top[place, query] == bars[query]
        for item in items:
            row = scores[item]
            for query in range(width):
                is_tie = row[query] == bars[query]
                ties[query] -= is_tie
                is_out = (row[query] < bars[query]) | (is_tie & (ties[query] < 0))
                row[query] = np.float32(-np.inf) if is_out else row[query]
