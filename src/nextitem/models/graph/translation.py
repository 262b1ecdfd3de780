"""The graph's own loss: a head, moved by a relation, should lie nearer to its tail than to a wrong one."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from nextitem.base.settings import Need, Settings
from nextitem.data.arrays import offsets_of, stable_order
from nextitem.models.graph.triples import Triples
from nextitem.models.layers.device import on_device
from nextitem.models.neural import Schedule, SideTask

Encoder = Callable[[np.ndarray], Tensor]  # ascending nodes -> their vectors
_GROUP = 16  # triples drawn together from one relation, which then share its matrix


class TranslationConfig(Settings):
    kg_weight: NonNegativeFloat = 0.01  # 0 drops the graph's loss
    kg_training: Schedule = "alternating"
    kg_batch: PositiveInt = 512
    kg_pretraining_steps: PositiveInt = 300
    translation: Literal["transe", "transr"] = "transe"

    def needs(self) -> list[Need]:
        fields = ("kg_training", "kg_batch", "kg_pretraining_steps", "translation")
        return [
            Need(("kg_pretraining_steps",), "`kg_training: pretrained`", self.kg_training == "pretrained"),
            Need(fields, "a `kg_weight` above 0", self.kg_weight > 0),
        ]


class Translation(nn.Module):
    """TransE: f = |e_h + e_r - e_t|^2. TransR: f = |W_r e_h + e_r - W_r e_t|^2."""

    def __init__(self, triples: Triples, dim: int, config: TranslationConfig) -> None:
        super().__init__()
        self.config = config
        self.relations = nn.Parameter(torch.randn(triples.relations, dim) * 0.01 / dim**0.5)
        spaces = torch.eye(dim).repeat(triples.relations, 1, 1)
        self.spaces = nn.Parameter(spaces) if config.translation == "transr" else None
        self._rows = triples.rows[stable_order(triples.rows[:, 1])]
        self._offsets = offsets_of(np.bincount(self._rows[:, 1], minlength=triples.relations))

    def task(self, encode: Encoder) -> SideTask | None:
        config = self.config
        if not (config.kg_weight and len(self._rows)):
            return None

        def loss(random: np.random.Generator) -> Tensor:
            return config.kg_weight * self.loss(*self._draw(random), encode)

        return SideTask(loss, config.kg_training, config.kg_pretraining_steps)

    def _draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Every triple is equally likely. A wrong tail is that of another triple of the same relation."""
        relations = random.choice(self._rows[:, 1], -(-self.config.kg_batch // _GROUP))
        bounds = self._offsets[relations, None], self._offsets[relations + 1, None]
        right, other = self._rows[random.integers(*bounds, size=(2, len(relations), _GROUP))]
        return relations, np.stack([right[..., 0], right[..., 2], other[..., 2]])

    def loss(self, relations: np.ndarray, ends: np.ndarray, encode: Encoder) -> Tensor:
        """`ends` is [3, groups, n]: heads, tails and wrong tails. `relations` has one for each group."""
        nodes, places = np.unique(ends, return_inverse=True)
        rows, kinds = (on_device(each.ravel(), self.relations.device) for each in (places, relations))
        vectors = encode(nodes).index_select(0, rows).unflatten(0, ends.shape)
        apart = vectors[0] - vectors[1:]  # [2, groups, n, d]
        if self.spaces is not None:
            apart = torch.einsum("sgnd,ged->sgne", apart, self.spaces.index_select(0, kinds))
        right, wrong = (apart + self.relations.index_select(0, kinds)[:, None]).square().sum(-1)
        return -logsigmoid(wrong - right).mean()
