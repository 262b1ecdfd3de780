"""GRU4Rec: a GRU over the session, with one item table for input and output, scored by cosine."""

from typing import Any

from pydantic import PositiveFloat
from torch import Tensor

from nextitem.core.settings import Rate
from nextitem.models.parts.base import Profile, Range
from nextitem.models.parts.batch import Batch
from nextitem.models.parts.layers import Dropout, Table, unit
from nextitem.models.parts.neural import NeuralConfig, NeuralModel
from nextitem.models.parts.recurrent import GRU


class Config(NeuralConfig):
    dropout: Rate = 0.15
    scale: PositiveFloat = 15  # the logit is the cosine times this


class GRU4Rec(NeuralModel):
    config: Config
    citation = "Hidasi and Karatzoglou, Recurrent Neural Networks with Top-k Gains, CIKM 2018"
    search_space = {"dim": [64, 100, 200], "dropout": Range(0, 0.5), "scale": Range(8, 20)}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"epochs": profile.epochs(6), "learning_rate": 0.008}}

    def build(self) -> None:
        self.items = Table(self.sizes.items, self.config.dim)
        self.dropout = Dropout(self.config.dropout)
        self.gru = GRU(self.config.dim, self.config.dim)

    def item_vectors(self, items: Tensor) -> Tensor:
        return unit(self.items(items))

    def encode(self, batch: Batch) -> Tensor:
        states = self.gru(self.dropout(self.item_vectors(batch.items)), batch)
        return unit(batch.at_cases(states)) * self.config.scale
