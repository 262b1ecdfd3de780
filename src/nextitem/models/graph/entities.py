"""The entity encoder: a table for ids, and a dense layer for each modality."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nextitem.base.settings import Settings
from nextitem.data.arrays import Ragged
from nextitem.models.graph.similar import similar_items, whitening
from nextitem.models.graph.triples import Triples
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Table
from nextitem.models.layers.device import on_device
from nextitem.models.layers.item_table import VECTOR_WEIGHT, EntityBags, OwnDropout, mute_unseen

_SIMILAR_WEIGHT = 1.5


class ModalityConfig(Settings):
    text: bool = True
    image: bool = True


def chosen_features(inputs: Inputs, config: ModalityConfig) -> list[np.ndarray]:
    content = inputs.content
    return [each for kind, each in zip(content.kinds, content.vectors, strict=True) if getattr(config, kind, True)]


class Modalities(nn.Module):
    """The items' features. Each is of length 1, or 0 where the item has none."""

    def __init__(self, features: Sequence[np.ndarray]) -> None:
        super().__init__()
        self.present: list[Any] = [vectors.any(1) for vectors in features]
        self.widths = [vectors.shape[1] for vectors in features]
        for number, vectors in enumerate(features):
            self.register_buffer(f"features{number}", torch.from_numpy(vectors), persistent=False)

    def forward(self, tune: bool = False) -> list[Tensor]:
        """Each [items, width]. With `tune`, features that can learn carry gradients."""
        return [self.get_buffer(f"features{number}") for number in range(len(self.widths))]

    def refresh(self) -> None:
        """Called between epochs."""


def similar_by_each(modalities: Modalities, inputs: Inputs, config: ModalityConfig, count: int) -> list[Ragged]:
    """Each item's `count` nearest items by each modality. The run's own features come last among those."""
    content, tables = inputs.content, modalities()
    if content.finer:
        chosen = [read for kind, read in zip(content.kinds, content.finer, strict=True) if getattr(config, kind, True)]
        tables[len(tables) - len(chosen) :] = (torch.from_numpy(read()) for read in chosen)
    return [similar_items(features, inputs.view.popularity > 0, count) for features in tables]


class Projection(nn.Linear):
    """A dense layer on whitened features. Without that, it learns little but their few strongest directions."""

    whitening: Tensor

    def __init__(self, features: Tensor, dim: int, length: float) -> None:
        """Its outputs start at about this `length`."""
        super().__init__(features.shape[1], dim, bias=False)
        nn.init.normal_(self.weight, std=length / VECTOR_WEIGHT / dim**0.5)
        self.register_buffer("whitening", whitening(features), persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return input @ (self.whitening @ self.weight.T * VECTOR_WEIGHT)


class Entities(nn.Module):
    """With `direct`, an item's vector is the sum of its own row, its modalities and its entities' rows.

    Otherwise those reach it only along its edges, where each is one of hundreds, and reach a user a layer later still.
    It also adds the rows of the items that are `similar` to it.
    """

    def __init__(
        self,
        triples: Triples,
        modalities: Modalities,
        inputs: Inputs,
        dim: int,
        direct: bool = False,
        similar: Sequence[Ragged] = (),
    ) -> None:
        super().__init__()
        self.table = Table(triples.ids, dim)
        mute_unseen(self.table, inputs)
        self.own_dropout = OwnDropout(inputs)
        self.modalities = modalities
        described = (features[present] for features, present in zip(modalities(), modalities.present, strict=True))
        self.dense = nn.ModuleList(Projection(features, dim, 0.15 if direct else 0.3) for features in described)
        self._items = inputs.view.items
        self._firsts = triples.ids + self._items * np.arange(len(self.dense))
        self._facts = triples.facts_of(self._items) if direct else None
        self._similar = similar

    def forward(self, nodes: np.ndarray, tune: bool = False) -> Tensor:
        """[n], ascending -> [n, d]"""
        device = self.table.weight.device
        bounds = np.searchsorted(nodes, [self._items, *self._firsts])
        items, others, *by_modality = (on_device(part, device) for part in np.split(nodes, bounds))
        own = self.own_dropout(self.table(items))
        rest = [self.table(others)]
        tables = self.modalities(tune)
        for dense, features, wanted, first in zip(self.dense, tables, by_modality, self._firsts, strict=True):
            rest.append(dense(features.index_select(0, wanted - int(first))))
            if self._facts is not None:
                own = own + dense(features.index_select(0, items))
        if self._facts is not None:
            bags = EntityBags(self._facts, items)
            own = own + bags.summary(self.table(bags.entities))
        for members in self._similar:
            bags = EntityBags(members, items)
            own = own + bags.summary(self.table(bags.entities), _SIMILAR_WEIGHT)
        return torch.cat([own, *rest])


def start_as_published(model: nn.Module, draw: Callable[[Tensor], Any], inputs: Inputs) -> None:
    """Fill each matrix by `draw`, and give all layers one learning rate. Pretrained layers stay as they are."""
    entities = next(layer for layer in model.modules() if isinstance(layer, Entities))
    pretrained = set(entities.modalities.modules())
    for layer in model.modules():
        if layer not in pretrained:
            vars(layer).pop("rate_factor", None)
            for weight in layer.parameters(recurse=False):
                for matrix in weight.data if weight.ndim > 2 else [weight.data]:  # TransR has one for each relation
                    draw(matrix)
    mute_unseen(entities.table, inputs)
