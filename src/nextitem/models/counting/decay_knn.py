"""Item-KNN summed over the history, each item's weight falling exponentially with its age."""

import numpy as np
from pydantic import Field, PositiveInt

from nextitem.base.settings import Need
from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.base import Range
from nextitem.models.counting.item_neighbours import ItemNeighbours, NeighbourConfig


class Config(NeighbourConfig):
    decay: float = Field(0.6, gt=0, le=1)  # for each step back
    max_length: PositiveInt = 50

    def needs(self) -> list[Need]:
        return [Need(("decay",), "a `max_length` above 1", self.max_length > 1)]


class DecayKNN(ItemNeighbours):
    config: Config
    name = "decay-knn"
    citation = "Ding and Li, Time Weight Collaborative Filtering, CIKM 2005"
    search_space = {"neighbours": Range(20, 500, log=True), "shrinkage": Range(0, 100), "decay": Range(0.2, 1)}

    def weigh(self, queries: Queries) -> tuple[Ragged, np.ndarray]:
        history, ages = queries.recent(self.config.max_length)
        return history, self.config.decay**ages
