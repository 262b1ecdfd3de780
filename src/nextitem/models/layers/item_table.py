"""A table of item vectors to which the items' content adds."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from nextitem.data.arrays import Ragged
from nextitem.models.inputs import CONTENT_DIM, Inputs
from nextitem.models.layers.basic import Table
from nextitem.models.layers.device import distinct, on_device, on_host

# What many items share gets many more gradients than an item's own row, and at full weight would drown it.
VECTOR_WEIGHT, _ENTITY_WEIGHT = 0.15, 0.4
_OWN_DROPOUT = 0.2


class ItemTable(Table):
    """An embedding table for items, to which the run's text, pictures and attributes add.

    A saved model holds the sums alone, so it needs no features to answer queries.

    Args:
        rows: The number of items.
        dim: The size of a vector.
        scale: The length of a vector at the start, roughly.
    """

    def __init__(self, rows: int, dim: int, scale: float = 0.1) -> None:
        super().__init__(rows, dim, scale)
        self.content: nn.Module | None = None
        self._scale = scale

    def attach(self, inputs: Inputs) -> None:
        """Add layers for the items' content. `NeuralModel.learn` calls this.

        Args:
            inputs: The training events and the items' features.
        """
        mute_unseen(self, inputs)
        if inputs.content:
            self.content = _Content(inputs, self.embedding_dim, self._scale)

    def forward(self, input: Tensor) -> Tensor:
        """Return the vectors of some items, [n, dim].

        Args:
            input: Their numbers, [n].
        """
        if self.content is None:
            return super().forward(input)
        items, places = distinct(on_host(input), input.device)
        return self.content(items, super().forward(items)).index_select(0, places)


def mute_unseen(table: Table, inputs: Inputs) -> None:
    """Only content can say where an item without events belongs.

    A trace of its random row stays. Items with the same content would tie without it, and ties go to the lower number,
    which is the item that validation holds.
    """
    table.weight.data[torch.from_numpy(np.flatnonzero(inputs.view.popularity == 0))] *= 0.01


class OwnDropout(nn.Module):
    """Where some items have content alone, others must at times do without their own row too, to prepare for that."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._rate = 0 if inputs.view.popularity.all() else _OWN_DROPOUT

    def forward(self, own: Tensor) -> Tensor:
        if not (self.training and self._rate):
            return own
        return own * (torch.rand(len(own), 1, device=own.device) >= self._rate)


class EntityBags:
    """Some items' entities. Each is looked up once, however many of the items have it."""

    def __init__(self, members: Ragged, items: Tensor) -> None:
        own = members.take(on_host(items))
        self.entities, self._places = distinct(own.values, items.device)
        self._offsets = on_device(own.offsets, items.device)
        self.counts = self._offsets.diff().clamp_min(1)[:, None]

    def sums(self, vectors: Tensor) -> Tensor:
        """[entities, d] -> [items, d]"""
        return embedding_bag(self._places, vectors, self._offsets[:-1], mode="sum")

    def summary(self, vectors: Tensor, weight: float = _ENTITY_WEIGHT) -> Tensor:
        """[entities, d] -> [items, d]: what the entities add to an item's vector, however many it has."""
        return self.sums(vectors) * self.counts.to(vectors.dtype).rsqrt() * weight


class _Content(nn.Module):
    vectors: Tensor

    def __init__(self, inputs: Inputs, dim: int, scale: float) -> None:
        super().__init__()
        content, self.project, self.entities = inputs.content, None, None
        self.own_dropout = OwnDropout(inputs)
        if content.vectors:
            self.register_buffer("vectors", torch.from_numpy(np.hstack(content.vectors)) * VECTOR_WEIGHT, False)
            self.project = nn.Linear(self.vectors.shape[1], dim, bias=False)
            nn.init.normal_(self.project.weight, std=scale / VECTOR_WEIGHT / max(dim, CONTENT_DIM) ** 0.5)
        if content.entities:
            self._members = content.entities
            self.entities = Table(len(content.entity_kinds), dim, scale)

    def forward(self, items: Tensor, own: Tensor) -> Tensor:
        own = self.own_dropout(own)
        if self.project is not None:
            own = own + self.project(self.vectors.index_select(0, items))
        if self.entities is not None:
            bags = EntityBags(self._members, items)
            own = own + bags.summary(self.entities(bags.entities))
        return own
