"""The entity encoder: a table for ids, and a dense layer for each modality."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nextitem.base.settings import Settings
from nextitem.models.graph.triples import Triples
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Table
from nextitem.models.layers.device import on_device
from nextitem.models.layers.item_table import VECTOR_WEIGHT, OwnDropout, mute_unseen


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


class Entities(nn.Module):
    def __init__(self, triples: Triples, modalities: Modalities, inputs: Inputs, dim: int, scale: float = 0.1) -> None:
        super().__init__()
        self.table, self.modalities, self.own_dropout = Table(triples.ids, dim, scale), modalities, OwnDropout(inputs)
        mute_unseen(self.table, inputs)
        self.dense = nn.ModuleList(nn.Linear(width, dim, bias=False) for width in modalities.widths)
        for weight in self.dense.parameters():
            nn.init.normal_(weight, std=3 * scale / VECTOR_WEIGHT / dim**0.5)
        self._items = inputs.view.items
        self._firsts = triples.ids + self._items * np.arange(len(self.dense))

    def forward(self, nodes: np.ndarray, tune: bool = False) -> Tensor:
        """[n], ascending -> [n, d]"""
        numbers = on_device(nodes, self.table.weight.device)
        bounds = np.searchsorted(nodes, [self._items, *self._firsts]).tolist()
        items, others, *by_modality = numbers.tensor_split(bounds)
        parts = [self.own_dropout(self.table(items)), self.table(others)]
        tables = self.modalities(tune)
        for dense, features, own, first in zip(self.dense, tables, by_modality, self._firsts, strict=True):
            parts.append(dense(features.index_select(0, own - int(first))) * VECTOR_WEIGHT)
        return torch.cat(parts)
