"""SASRec: a causal transformer over the history."""

from typing import Any, Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from nextitem.base.settings import Rate
from nextitem.models.base import Profile, Range
from nextitem.models.layers.basic import Dropout
from nextitem.models.layers.batch import Batch, Grid
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.neural import NeuralConfig, NeuralModel


class Config(NeuralConfig):
    dim: PositiveInt = 64
    blocks: PositiveInt = 2
    heads: PositiveInt = 2
    widening: PositiveInt = 2  # of the feed-forward layers
    dropout: Rate = 0.25
    distance_bias: bool = True  # attention falls with distance, each head at its own rate; the paper has none
    for_earlier_events = ("heads", "distance_bias")

    @model_validator(mode="after")
    def _heads_share_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError("dim must be a multiple of heads")
        return self


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        d, wide = config.dim, config.dim * config.widening
        self.heads = config.heads
        self.query_key_value = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, 3 * d))
        self.merge = nn.Linear(d, d)
        self.feed_forward = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, wide), nn.ReLU(), nn.Linear(wide, d))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        queries, keys, values = self.query_key_value(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(scaled_dot_product_attention(queries, keys, values, mask).transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class SASRec(NeuralModel):
    config: Config
    name = "sasrec"
    citation = "Kang and McAuley, Self-Attentive Sequential Recommendation, ICDM 2018"
    search_space = {"dim": [32, 64, 128], "blocks": [1, 2, 3], "heads": [1, 2, 4], "dropout": Range(0, 0.6)}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        train = {"learning_rate": 0.004, "item_learning_rate": 0.05, "weight_decay": 0.1, "warmup_steps": 50}
        if profile.long_histories:
            train |= profile.long_schedule(27) | {"learning_rate": 0.006, "item_learning_rate": 0.1}
            return {"max_length": 64, "dropout": 0.15, "train": train}
        return {"train": train | {"epochs": profile.epochs(6)}}

    def build(self) -> None:
        config = self.config
        self.items = ItemTable(self.sizes.items, config.dim, scale=0.3)
        self.positions = nn.Parameter(torch.zeros(config.max_length, config.dim))
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.norm = nn.LayerNorm(config.dim)

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.items(items)

    def encode(self, batch: Batch) -> Tensor:
        grid, heads = Grid(batch), self.config.heads
        positions = self.positions.index_select(0, batch.tensor(batch.steps))
        x = grid.pack(self.dropout(self.items(batch.items) * self.config.dim**0.5 + positions))
        slopes = 2 ** -torch.linspace(1, 5, heads, device=x.device, dtype=x.dtype) * self.config.distance_bias
        mask = grid.mask[:, None] - slopes[:, None, None] * grid.distance  # [R, heads, W, W]
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(batch.at_cases(grid.unpack(x)))
