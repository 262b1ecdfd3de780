"""Propagation over the collaborative graph, for KGAT, MKGAT and VMKGAT."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from nextitem.base.settings import Need, Rate
from nextitem.models.base import PaperConfig, Profile, Range
from nextitem.models.graph import triples
from nextitem.models.graph.edges import Edges
from nextitem.models.graph.entities import Modalities, start_as_published
from nextitem.models.graph.multimodal import AttentionConfig, GraphConfig, KGAttention, Knowledge
from nextitem.models.graph.paths import Attended, GraphModel
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Dropout, unit
from nextitem.models.layers.device import on_host
from nextitem.models.layers.personal import Network, Personal, PersonalConfig, has_few_events

# Vectors are a few tenths long, so w2 must grow long before the logits differ. At its layer's rate it never would.
_ATTENTION_RATE = 30
# In the sum of the layers. A person's own row can do little but memorise their few events.
_OWN_ROW_WEIGHT = 0.5

Cases = tuple[np.ndarray, np.ndarray]  # the nodes of a step's people, and of their targets


class CollaborativeConfig(PersonalConfig, GraphConfig, PaperConfig):
    depth: int = Field(1, ge=1, le=4)
    dropout: Rate = 0.3
    scale: PositiveFloat | None = 6  # the logit is a cosine times this; null gives the inner product
    readout: Literal["concat", "sum"] = "concat"  # of the layers' outputs


class MultimodalConfig(CollaborativeConfig, AttentionConfig):
    scale: PositiveFloat | None = 7
    readout: Literal["concat", "sum"] = "sum"
    hide_targets: bool = True  # a training step leaves out of the graph the interactions that it must predict

    def needs(self) -> list[Need]:
        return [
            Need(("kg_neighbours",), "a `kg_depth` above 0", self.kg_depth > 0),
            Need(("kg_depth", "kg_neighbours"), "a `kg_weight` above 0", self.kg_weight > 0),
            *super().needs(),
        ]


class Collaborative(GraphModel, Personal):
    config: CollaborativeConfig
    requires = frozenset({"graph"})
    graph_defaults = {"min_triples": 3}
    search_space = {"dim": [32, 64], "depth": [1, 2, 3], "dropout": Range(0, 0.5), "scale": Range(3, 12)}
    paper = {
        "depth": 2,
        "dropout": 0.1,
        "scale": None,
        "readout": "concat",
        "direct_content": False,
        "kg_weight": 1,
        "train": {
            **{"loss": "bpr", "negatives": 4, "shared_negatives": False, "sampling_power": 0, "l2": 1e-5},
            **{"optimizer": "adam", "learning_rate": 0.001, "rate_decay": False, "batch_size": 1024, "epochs": 50},
        },
    }

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        train = {"learning_rate": 0.005, "patience": 10, "batch_size": max(256, profile.cases // 24)}
        if has_few_events(profile):
            return {"train": train | {"epochs": max(6, profile.epochs(3)), "item_learning_rate": 0.015}}
        # With many events each, a person's and an item's own rows know more than their neighbours do.
        own_rows = {"readout": "concat", "scale": 6, "similar_items": 0}
        return own_rows | {"train": train | {"epochs": 20, "negatives": 256, "item_learning_rate": 0.03}}

    def learn(self, inputs: Inputs) -> None:
        super().learn(inputs)
        if self.config.paper:
            start_as_published(self, nn.init.xavier_uniform_, inputs)  # VMKGAT, 4.1.4

    def attended(self) -> Attended:
        network = self.training_network
        return Attended(network.knowledge.triples, network.field, network.first_attention())


class Propagation(Network):
    """e* = [e^0; ...; e^L], and a score is the inner product of a person's and an item's.

    That matches each layer only with itself. Their sum also matches a person's items, e^1, with the item's own e^0.
    """

    def __init__(
        self, config: CollaborativeConfig, inputs: Inputs, people: int, tuned: Modalities | None = None
    ) -> None:
        super().__init__()
        self.config, self._items, self._people = config, inputs.view.items, people
        self.knowledge = Knowledge(config, inputs, np.arange(people), tuned)
        self.dropout = Dropout(config.dropout)
        self.task = self.knowledge.task
        self._neighbourhoods = triples.Neighbourhoods(self.knowledge.triples)

    @abstractmethod
    def step(self, level: int, nodes: Tensor, edges: Edges, cases: Cases | None) -> Tensor:
        """[N, d] -> [H, d]. Only training has `cases`."""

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
        cases = (on_host(people) + self._items, on_host(items)[: len(people)]) if self.training else None
        for level, edges in enumerate(self.field.layers):
            levels.append(self.step(level, self.dropout(levels[-1]), edges, cases))
        wanted = torch.cat([people + self._items, items])
        final = torch.stack([vectors.index_select(0, wanted) for vectors in levels], 1)
        return self._read_out(final, len(people)).split([len(people), len(items)])

    def _read_out(self, levels: Tensor, people: int) -> Tensor:
        """[n, 1 + depth, d], the people first -> e*"""
        scale = self.config.scale
        if scale:
            levels = unit(levels)
        if self.config.readout == "concat":
            return levels.flatten(1) * ((scale / levels.shape[1]) ** 0.5 if scale else 1)
        weights = levels.new_ones(*levels.shape[:2], 1)
        weights[:people, 0] = _OWN_ROW_WEIGHT
        total = (levels * weights).sum(1)
        return unit(total) * scale**0.5 if scale else total


class MultimodalPropagation(Propagation):
    def __init__(self, config: MultimodalConfig, inputs: Inputs, people: int, tuned: Modalities | None = None) -> None:
        super().__init__(config, inputs, people, tuned)
        self.layers: Any = nn.ModuleList(
            KGAttention(config.dim, config.aggregator, 0.0, 0.2) for _ in range(config.depth)
        )
        for layer in self.layers:
            layer.to_logit.rate_factor = _ATTENTION_RATE  # type: ignore[union-attr]
        self._hides_targets = config.hide_targets

    def step(self, level: int, nodes: Tensor, edges: Edges, cases: Cases | None) -> Tensor:
        # An edge from a person to their target gives the answer away. With it in sight, interactions seem to predict
        # far better than they do for a held-out item, and attention never turns to the content.
        shown = edges.without(*cases) if cases and self._hides_targets else None
        return self.layers[level](nodes, self.knowledge.translation.relations, edges, shown)

    def first_attention(self) -> Tensor:
        return self.knowledge.attention(self.layers[0], self.field)
