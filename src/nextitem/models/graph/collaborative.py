"""Propagation over the collaborative graph, for KGAT, MKGAT and VMKGAT."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from nextitem.base.settings import Need, Rate
from nextitem.models.base import PaperConfig, Profile, Range
from nextitem.models.graph import triples
from nextitem.models.graph.edges import Edges
from nextitem.models.graph.entities import Modalities
from nextitem.models.graph.multimodal import AttentionConfig, GraphConfig, KGAttention, Knowledge
from nextitem.models.graph.paths import Attended, GraphModel
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Dropout, unit
from nextitem.models.layers.personal import Network, Personal, PersonalConfig


class CollaborativeConfig(PersonalConfig, GraphConfig, PaperConfig):
    depth: int = Field(1, ge=1, le=4)
    dropout: Rate = 0.3
    scale: PositiveFloat | None = 6  # the logit is the layers' mean cosine times this; null gives the inner product


class MultimodalConfig(CollaborativeConfig, AttentionConfig):
    def needs(self) -> list[Need]:
        return [
            Need(("kg_neighbours",), "a `kg_depth` above 0", self.kg_depth > 0),
            Need(("kg_depth", "kg_neighbours"), "a `kg_weight` above 0", self.kg_weight > 0),
            *super().needs(),
        ]


class Collaborative(GraphModel, Personal):
    requires = frozenset({"graph"})
    graph_defaults = {"min_triples": 3}
    search_space = {"dim": [32, 64], "depth": [1, 2, 3], "dropout": Range(0, 0.5), "scale": Range(3, 12)}
    paper = {
        "depth": 2,
        "dropout": 0.1,
        "scale": None,
        "train": {"loss": "bpr", "negatives": 4, "shared_negatives": False, "sampling_power": 0},
    }

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        train = {"negatives": 256, "learning_rate": 0.005, "item_learning_rate": 0.03, "patience": 10}
        return {"train": train | {"epochs": 20, "batch_size": max(256, profile.cases // 24)}}

    def attended(self) -> Attended:
        network = self.training_network
        return Attended(network.knowledge.triples, network.field, network.first_attention())


class Propagation(Network):
    """e* = [e^0; ...; e^L], and a score is the inner product of a person's and an item's."""

    def __init__(
        self, config: CollaborativeConfig, inputs: Inputs, people: int, tuned: Modalities | None = None
    ) -> None:
        super().__init__()
        self.config, self._items, self._people = config, inputs.view.items, people
        self.knowledge = Knowledge(config, inputs, people, tuned)
        self.dropout = Dropout(config.dropout)
        self.task = self.knowledge.task
        self._neighbourhoods = triples.Neighbourhoods(self.knowledge.triples.with_events(inputs.view.log, self._items))

    @abstractmethod
    def step(self, level: int, nodes: Tensor, edges: Edges) -> Tensor:
        """[N, d] -> [H, d]"""

    @abstractmethod
    def first_attention(self) -> Tensor:
        """[E]"""

    @cached_property
    def field(self) -> triples.Field:
        """The items and the people come first in every layer."""
        outputs = np.arange(self._items + self._people)
        return self._neighbourhoods.field(outputs, self.config.depth, self.knowledge.device)

    def refresh(self) -> None:
        self.knowledge.entities.modalities.refresh()

    def forward(self, people: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        levels = [self.knowledge.entities(self.field.nodes, tune=self.training)]
        for level, edges in enumerate(self.field.layers):
            levels.append(self.step(level, self.dropout(levels[-1]), edges))
        wanted = torch.cat([people + self._items, items])
        final = torch.stack([vectors.index_select(0, wanted) for vectors in levels], 1)
        if self.config.scale:
            final = unit(final) * (self.config.scale / len(levels)) ** 0.5
        return final.flatten(1).split([len(people), len(items)])


class MultimodalPropagation(Propagation):
    def __init__(self, config: MultimodalConfig, inputs: Inputs, people: int, tuned: Modalities | None = None) -> None:
        super().__init__(config, inputs, people, tuned)
        self.layers = nn.ModuleList(KGAttention(config.dim, config.aggregator, 0.0, 0.2) for _ in range(config.depth))

    def step(self, level: int, nodes: Tensor, edges: Edges) -> Tensor:
        return self.layers[level](nodes, self.knowledge.translation.relations, edges)

    def first_attention(self) -> Tensor:
        return self.knowledge.attention(self.layers[0], self.field)
