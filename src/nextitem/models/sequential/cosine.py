"""The base of the models that keep one table of unit-length items, and score by a scaled cosine."""

from abc import abstractmethod
from typing import Any

import numpy as np
from pydantic import PositiveFloat
from torch import Tensor

from nextitem.base.settings import Rate
from nextitem.data.queries import Queries
from nextitem.models.base import Profile, Range
from nextitem.models.layers.basic import Dropout, unit
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.layers.repeats import RepeatConfig, add_repeat_bonus
from nextitem.models.neural import NeuralConfig, NeuralModel


class CosineConfig(NeuralConfig, RepeatConfig):
    dropout: Rate = 0.15  # on the history's item vectors
    scale: PositiveFloat = 15  # the logit is the cosine times this


class CosineModel(NeuralModel):
    config: CosineConfig
    search_space = {"dim": [64, 96, 128, 256], "dropout": Range(0, 0.5), "scale": Range(8, 20)}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        train = {"epochs": profile.epochs(6), "learning_rate": 0.008} | profile.long_schedule(18)
        return {"train": train} | ({"dim": 64, "dropout": 0.1} if profile.long_histories else {})

    def build(self) -> None:
        self.items = ItemTable(self.sizes.items, self.config.dim)
        self.dropout = Dropout(self.config.dropout)

    @abstractmethod
    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        """[T, d] -> [C, d]"""

    def item_vectors(self, items: Tensor) -> Tensor:
        return unit(self.items(items))

    def encode(self, batch: Batch) -> Tensor:
        return unit(self.intent(self.dropout(self.item_vectors(batch.items)), batch)) * self.config.scale

    def score(self, queries: Queries, out: np.ndarray) -> None:
        super().score(queries, out)
        add_repeat_bonus(self.config, queries, out)
