"""The base of the item-to-item nearest-neighbour models."""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from nextitem.base.jit import njit
from nextitem.data.arrays import offsets_of
from nextitem.data.queries import Queries
from nextitem.models.base import HistoryConfig, Model, Profile
from nextitem.models.counting.visits import add_rows, background, last_visits, strongest
from nextitem.models.inputs import Inputs


class NeighbourConfig(HistoryConfig):
    neighbours: PositiveInt = 100  # kept for each item, itself included
    shrinkage: NonNegativeFloat = 10
    reach: PositiveInt = 50  # items further apart than this in a sequence do not count as together
    max_length: PositiveInt = 1  # the latest items whose similarities are added


class ItemNeighbours(Model):
    """similarity(i, j) = sequences with both / (sqrt(sequences with i * sequences with j) + shrinkage)"""

    config: NeighbourConfig
    stored = ("offsets", "neighbours", "similarities", "background")

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"reach": 3} if profile.long_histories and not profile.top_n else {}

    def weigh(self, ages: np.ndarray) -> np.ndarray:
        """How much the items count that lie so many steps back."""
        return np.ones(len(ages))

    def learn(self, inputs: Inputs) -> None:
        log, config = inputs.view.log, self.config
        visits = last_visits(log, self.sizes.items)
        events = log.offsets, log.items, log.sequences, visits.offsets, visits.values
        neighbours, similarities = _similar(events, config.neighbours, config.shrinkage, config.reach)
        found = similarities > 0
        self.offsets = offsets_of(found.sum(1))
        self.neighbours = neighbours[found]
        self.similarities = similarities[found]
        self.background = background(inputs.view.popularity)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        history, ages = queries.recent(self.config.max_length)
        out[:] = self.background[:, None]
        matrix = self.offsets, self.neighbours, self.similarities
        add_rows((history.owners, history.values, self.weigh(ages)), matrix, out)


@njit(cache=True)
def _similar(events: tuple[np.ndarray, ...], most: int, shrinkage: float, reach: int) -> tuple[np.ndarray, np.ndarray]:
    offsets, items, sequences, visit_offsets, visits = events
    count, support = len(visit_offsets) - 1, visit_offsets[1:] - visit_offsets[:-1]
    neighbours, similarities = np.zeros((count, most), np.int32), np.zeros((count, most), np.float32)
    together, counted_at, met = np.zeros(count), np.full(count, -1), np.empty(count, np.int32)
    for item in range(count):
        size = 0
        for visit in visits[visit_offsets[item] : visit_offsets[item + 1]]:
            start, end = offsets[sequences[visit]], offsets[sequences[visit] + 1]
            for other in items[max(start, visit - reach) : min(end, visit + reach + 1)]:
                if counted_at[other] != visit:
                    if not together[other]:
                        met[size] = other
                        size += 1
                    counted_at[other] = visit
                    together[other] += 1
        others = met[:size]
        for other in others:
            together[other] /= np.sqrt(support[item] * support[other]) + shrinkage
        for place, other in enumerate(strongest(others, together[others], most)):
            neighbours[item, place], similarities[item, place] = other, together[other]
        for other in others:
            together[other] = 0
    return neighbours, similarities
