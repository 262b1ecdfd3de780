"""Glance: one attention layer that only decides how to weigh the history's own item vectors.

The query stays in the space of the items, so items near the session's score well from the first step of training.
"""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nextitem.models.base import Profile
from nextitem.models.layers.batch import Batch, Grid
from nextitem.models.layers.repeats import Bonus
from nextitem.models.sequential.cosine import CosineConfig, CosineModel


class Config(CosineConfig):
    dim: PositiveInt = 96
    heads: PositiveInt = 4
    head_dim: PositiveInt = 8
    hidden: PositiveInt = 64  # the width of the feed-forward residual
    repeat_bonus: Bonus = "auto"


class Glance(CosineModel):
    config: Config
    name = "glance"
    citation = "nextitem's own model"
    search_space = CosineModel.search_space | {"heads": [1, 2, 4]}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"learning_rate": 0.006, "item_learning_rate": 0.016}}

    def build(self) -> None:
        config = self.config
        super().build()
        self.query_key = nn.Linear(config.dim, 2 * config.heads * config.head_dim, bias=False)
        # Heads start out looking back by different distances.
        slopes = 2.0 ** -torch.arange(config.heads)
        self.distance_bias = nn.Parameter(-slopes[:, None] * torch.arange(config.max_length))
        self.residual = nn.Sequential(
            nn.Linear(config.dim, config.hidden), nn.ReLU(), nn.Linear(config.hidden, config.dim)
        )

    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        grid = Grid(batch)
        history = grid.pack(history)  # [R, W, d]
        projected = self.query_key(history).unflatten(-1, (2, self.config.heads, -1))
        queries, keys = projected.permute(2, 0, 3, 1, 4)  # each [R, heads, W, head_dim]
        logits = queries @ keys.mT + self.distance_bias[:, grid.distance.clamp_min(0)] + grid.mask[:, None]
        mixed = batch.at_cases(grid.unpack(logits.softmax(-1).mean(1) @ history))
        return mixed + self.residual(mixed)
