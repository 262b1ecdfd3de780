"""MMGCN: a graph convolution over users and items for each modality, tied together by the ids' vectors."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from nextitem.base.errors import InputError
from nextitem.models.graph.edges import Edges
from nextitem.models.graph.entities import Modalities, ModalityConfig, chosen_features
from nextitem.models.graph.triples import Neighbourhoods, Triples
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Table, unit
from nextitem.models.layers.device import on_device
from nextitem.models.layers.personal import SOFTMAX, Factors, Personal, PersonalConfig


class Config(PersonalConfig, ModalityConfig):
    depth: int = Field(1, ge=1, le=4)


class Convolution(nn.Module):
    """h = LeakyReLU(W1 mean of the neighbours), x^ = LeakyReLU(W2 x) + id, and x' = LeakyReLU(W3 h + x^)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.of_neighbours, self.of_own, self.combine = (nn.Linear(dim, dim, bias=False) for _ in range(3))

    def forward(self, x: Tensor, ids: Tensor, edges: Edges) -> Tensor:
        shares = edges.offsets.diff().to(x.dtype).reciprocal().index_select(0, edges.owners)
        around = leaky_relu(self.of_neighbours(edges.sum_tails(shares, x)), 0.2)
        return leaky_relu(self.combine(around) + leaky_relu(self.of_own(x), 0.2) + ids, 0.2)


class Layers(Factors):
    def __init__(self, config: Config, inputs: Inputs, people: int) -> None:
        items, dim = inputs.view.items, config.dim
        super().__init__(config, inputs, people)
        self.modalities = Modalities(chosen_features(inputs, config))
        if not (widths := self.modalities.widths):
            raise InputError("mmgcn needs the items' text or pictures, and this run has neither as a feature.")
        self.dense = nn.ModuleList(nn.Linear(width, dim) for width in widths)
        self.tastes = nn.ModuleList(Table(people, dim, scale=1) for _ in widths)
        self.layers: Any = nn.ModuleList(nn.ModuleList(Convolution(dim) for _ in range(config.depth)) for _ in widths)
        self._triples = Triples.of(None, items, people, []).with_events(inputs.view.log, items)

    @cached_property
    def edges(self) -> Edges:
        nodes = np.arange(self._triples.nodes)
        return Neighbourhoods(self._triples).field(nodes, 1, self.items.weight.device).layers[0]

    def forward(self, people: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        everyone = on_device(np.arange(len(self.people.weight)), items.device)
        everything = on_device(np.arange(len(self.items.weight)), items.device)
        ids = torch.cat(super().forward(everyone, everything)[::-1])
        outputs = []
        by_modality = zip(self.modalities(), self.dense, self.tastes, self.layers, strict=True)
        for features, dense, tastes, layers in by_modality:
            x = unit(torch.cat([dense(features), tastes(everyone)]))
            for layer in layers:
                x = layer(x, ids, self.edges)
            outputs.append(x.index_select(0, torch.cat([people + len(everything), items])))
        return torch.stack(outputs).mean(0).split([len(people), len(items)])


class MMGCN(Personal):
    config: Config
    name = "mmgcn"
    citation = "Wei et al., MMGCN: Multi-modal Graph Convolution Network for Micro-video Recommendation, MM 2019"
    optional = ("text", "image")
    network_class = Layers
    train_defaults = SOFTMAX | {"epochs": 20, "learning_rate": 0.002, "item_learning_rate": 0.1}
