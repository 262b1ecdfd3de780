"""The multimodal knowledge graph module: entities, attention layers over their triples, and the graph's loss."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from nextitem.models.graph import triples
from nextitem.models.graph.entities import Entities, Modalities, ModalityConfig
from nextitem.models.graph.kg_attention import Aggregator, KGAttention
from nextitem.models.graph.paths import Attended
from nextitem.models.graph.translation import Translation, TranslationConfig
from nextitem.models.graph.triples import Neighbourhoods, Triples
from nextitem.models.inputs import Inputs
from nextitem.models.neural import SideTask


class GraphConfig(ModalityConfig, TranslationConfig):
    dim: PositiveInt = 64
    triples: bool = True  # false leaves the graph's own triples out, and keeps those to pictures and texts


class AttentionConfig(GraphConfig):
    kg_depth: int = Field(1, ge=0, le=4)  # the attention layers below the graph's loss
    kg_neighbours: PositiveInt | None = 16  # those layers read a fixed sample of an entity's triples
    aggregator: Aggregator = "add"


class Knowledge(nn.Module):
    def __init__(self, config: GraphConfig, inputs: Inputs, modalities: Modalities, people: int = 0) -> None:
        super().__init__()
        graph = inputs.graph if config.triples else None
        self.triples = Triples.of(graph, inputs.view.items, people, modalities.present)
        self.entities = Entities(self.triples, modalities, inputs, config.dim)
        self.translation = Translation(self.triples, config.dim, config)
        self.layers = nn.ModuleList()
        if isinstance(config, AttentionConfig):
            self.layers.extend(KGAttention(config.dim, config.aggregator, pace=0.2) for _ in range(config.kg_depth))
            self._neighbourhoods = Neighbourhoods(self.triples, config.kg_neighbours)

    @property
    def device(self) -> torch.device:
        return self.translation.relations.device

    @property
    def task(self) -> SideTask | None:
        return self.translation.task(self)

    def attention(self, layer: Any, field: triples.Field) -> Tensor:
        """[E], for the field's first edges."""
        return layer.attention(self.entities(field.nodes), self.translation.relations, field.layers[0])

    def attended(self, items: int) -> Attended | None:
        if not self.layers:
            return None
        field = self._neighbourhoods.field(np.arange(items), 1, self.device)
        return Attended(self.triples, field, self.attention(self.layers[0], field))

    def forward(self, nodes: np.ndarray) -> Tensor:
        """[n], ascending -> [n, d]"""
        if not self.layers:
            return self.entities(nodes)
        field = self._neighbourhoods.field(nodes, len(self.layers), self.device)
        vectors = self.entities(field.nodes)
        for layer, edges in zip(self.layers, field.layers, strict=True):
            vectors = layer(vectors, self.translation.relations, edges)
        return vectors
