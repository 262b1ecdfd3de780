"""Item-KNN summed over the history, each item's weight falling exponentially with its age."""

import numpy as np
from pydantic import Field, PositiveInt

from nextitem.models.base import Range
from nextitem.models.counting.item_neighbours import ItemNeighbours, NeighbourConfig


class Config(NeighbourConfig):
    decay: float = Field(0.6, gt=0, le=1)  # for each step back
    max_length: PositiveInt = 50
    for_earlier_events = ("decay",)


class DecayKNN(ItemNeighbours):
    config: Config
    name = "decay-knn"
    citation = "Ding and Li, Time Weight Collaborative Filtering, CIKM 2005"
    search_space = {"neighbours": Range(20, 500, log=True), "shrinkage": Range(0, 100), "decay": Range(0.2, 1)}

    def weigh(self, ages: np.ndarray) -> np.ndarray:
        return self.config.decay**ages
