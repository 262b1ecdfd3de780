"""A table of item vectors to which the items' content adds."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from nextitem.models.parts.inputs import CONTENT_DIM, Inputs
from nextitem.models.parts.layers import Table

# What many items share gets many more gradients than an item's own row, and at full weight would drown it.
_VECTOR_WEIGHT, _ENTITY_WEIGHT = 0.15, 0.4
_OWN_DROPOUT = 0.2


class ItemTable(Table):
    """A saved model holds the sums alone, so it needs no features to answer queries."""

    def __init__(self, rows: int, dim: int, scale: float = 0.1) -> None:
        super().__init__(rows, dim, scale)
        self.content: _Content | None = None
        self._scale = scale

    def attach(self, inputs: Inputs) -> None:
        if inputs.content:
            self.content = _Content(inputs, self.embedding_dim, self._scale)

    def forward(self, input: Tensor) -> Tensor:
        if self.content is None:
            return super().forward(input)
        items, places = input.unique(return_inverse=True)
        return self.content(items, super().forward(items)).index_select(0, places)


class _Content(nn.Module):
    vectors: Tensor
    offsets: Tensor
    members: Tensor

    def __init__(self, inputs: Inputs, dim: int, scale: float) -> None:
        super().__init__()
        content, self.project, self.entities = inputs.content, None, None
        # An item without events has content alone. Some others must do without their own row too, to prepare for that.
        self._own_dropout = 0 if inputs.view.popularity.all() else _OWN_DROPOUT
        if content.vectors:
            self.register_buffer("vectors", torch.from_numpy(np.hstack(content.vectors)) * _VECTOR_WEIGHT, False)
            self.project = nn.Linear(self.vectors.shape[1], dim, bias=False)
            nn.init.normal_(self.project.weight, std=scale / _VECTOR_WEIGHT / max(dim, CONTENT_DIM) ** 0.5)
        if content.entities:
            self.register_buffer("offsets", torch.from_numpy(content.entities.offsets), False)
            self.register_buffer("members", torch.from_numpy(content.entities.values).long(), False)
            self.entities = Table(len(content.entity_kinds), dim, scale)

    def forward(self, items: Tensor, own: Tensor) -> Tensor:
        if self.training and self._own_dropout:
            own = own * (torch.rand(len(own), 1, device=own.device) >= self._own_dropout)
        if self.project is not None:
            own = own + self.project(self.vectors.index_select(0, items))
        if self.entities is not None:
            firsts, counts = self.offsets[items], self.offsets[items + 1] - self.offsets[items]
            bags = counts.cumsum(0) - counts
            places = (firsts - bags).repeat_interleave(counts)
            used, members = self.members[places + torch.arange(len(places), device=own.device)].unique(False, True)
            sums = embedding_bag(members, self.entities(used), bags, mode="sum")
            own = own + sums * counts.clamp_min(1).to(own.dtype).rsqrt()[:, None] * _ENTITY_WEIGHT
        return own
