"""The multimodal knowledge graph module: entities, attention layers over their triples, and the graph's loss."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from nextitem.base.settings import Need
from nextitem.models.graph import triples
from nextitem.models.graph.edges import Edges
from nextitem.models.graph.entities import Entities, Modalities, ModalityConfig, chosen_features, similar_by_each
from nextitem.models.graph.paths import Attended
from nextitem.models.graph.translation import Translation, TranslationConfig
from nextitem.models.graph.triples import Neighbourhoods, Triples
from nextitem.models.inputs import Inputs


class GraphConfig(ModalityConfig, TranslationConfig):
    dim: PositiveInt = 64
    triples: bool = True  # false leaves the graph's own triples out, and keeps those to pictures and texts
    direct_content: bool = True  # an item's first vector adds its text, its picture and its entities to its own row
    similar_items: int = Field(8, ge=0, le=64)  # and the rows of this many nearest items, by text and by picture

    def needs(self) -> list[Need]:
        return [Need(("similar_items",), "`direct_content: true`", self.direct_content), *super().needs()]


class AttentionConfig(GraphConfig):
    kg_depth: int = Field(1, ge=0, le=4)  # the attention layers below the graph's loss
    kg_neighbours: PositiveInt | None = 16  # those layers read a fixed sample of an entity's triples
    aggregator: Literal["add", "concat"] = "add"


class KGAttention(nn.Module):
    """e(h, r, t) = W1 [e_h; e_r; e_t], and pi = softmax over h's triples of LeakyReLU(w2 . e(h, r, t)).

    With W1 = (W_h, W_r, W_t), a logit is a sum of three scalars, and the weighted sum of the e(h, r, t) is
    W_h e_h + sum pi W_r e_r + W_t sum pi e_t. So no vector is ever made for a triple.

    These are equations 3 to 8 of the MMKS paper (3.3.3), and section 3.4 of the VMKGAT paper.
    """

    def __init__(self, dim: int, aggregator: str, keep: float = 1.0, rate_factor: float = 1.0) -> None:
        """It starts as `keep` times the head plus the mean of its tails."""
        super().__init__()
        self.concat, self.rate_factor = aggregator == "concat", rate_factor
        self.triple, self.to_logit = nn.Linear(3 * dim, dim, bias=False), nn.Linear(dim, 1, bias=False)
        self.combine = nn.Linear(dim * (1 + self.concat), dim, bias=False)
        with torch.no_grad():
            self.triple.weight.mul_(0.1)[:, 2 * dim :] = torch.eye(dim)
            self.combine.weight.copy_(torch.eye(dim).repeat(1, 1 + self.concat))[:, :dim] *= keep

    def attention(self, nodes: Tensor, relations: Tensor, edges: Edges, shown: Tensor | None = None) -> Tensor:
        """[E], over the edges that are `shown`; by default all."""
        directions = self.to_logit(self.triple.weight.T).view(3, -1)
        as_head, as_tail = directions[::2] @ nodes.T
        by_run = as_head.index_select(0, edges.heads[edges.run_owners])
        by_run = by_run + (relations @ directions[1]).index_select(0, edges.run_relations)
        logits = by_run.index_select(0, edges.runs).add_(as_tail.index_select(0, edges.tails))
        return edges.softmax(leaky_relu(logits, 0.2), shown)

    def forward(self, nodes: Tensor, relations: Tensor, edges: Edges, shown: Tensor | None = None) -> Tensor:
        """[N, d] and [relations, d] -> [H, d]"""
        weights, dim = self.attention(nodes, relations, edges, shown), nodes.shape[1]
        # W3 e_h + e_agg, or W4 [e_h; e_agg]: either way the matrices are multiplied first.
        first = self.combine.weight[:, dim:] @ self.triple.weight if self.concat else self.triple.weight
        of_head, of_relation, of_tail = first.chunk(3, 1)
        found = edges.sum_relations(weights, relations @ of_relation.T)
        found = torch.addmm(found, edges.sum_tails(weights, nodes), of_tail.T)
        return found.addmm_(nodes.index_select(0, edges.heads), (self.combine.weight[:, :dim] + of_head).T)


class Knowledge(nn.Module):
    def __init__(
        self, config: GraphConfig, inputs: Inputs, people: np.ndarray | None = None, tuned: Modalities | None = None
    ) -> None:
        """`people` has the person of each sequence, and makes the graph the collaborative one, in its loss too.

        `tuned` takes the place of the run's fixed text and picture vectors.
        """
        super().__init__()
        modalities = tuned or Modalities(chosen_features(inputs, config))
        graph = inputs.graph if config.triples else None
        items = inputs.view.items
        self.triples = Triples.of(graph, items, 0 if people is None else int(people.max()) + 1, modalities.present)
        if people is not None:
            self.triples = self.triples.with_events(inputs.view.log, items, people)
        similar = []
        if config.direct_content and config.similar_items:
            similar = similar_by_each(modalities, inputs, config, config.similar_items)
        self.entities = Entities(self.triples, modalities, inputs, config.dim, config.direct_content, similar)
        self.translation = Translation(self.triples, config.dim, config)
        self.task = self.translation.task(self)
        self.layers = nn.ModuleList()
        if isinstance(config, AttentionConfig):
            self.layers.extend(
                KGAttention(config.dim, config.aggregator, rate_factor=0.2) for _ in range(config.kg_depth)
            )
            self._neighbourhoods = Neighbourhoods(self.triples, config.kg_neighbours)

    @property
    def device(self) -> torch.device:
        return self.translation.relations.device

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
