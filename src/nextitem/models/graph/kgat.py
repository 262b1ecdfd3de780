"""KGAT: propagation over the collaborative graph, with attention from TransR's relation spaces."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from nextitem.models.graph.collaborative import Cases, Collaborative, CollaborativeConfig, Propagation
from nextitem.models.graph.edges import Edges
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import unit
from nextitem.models.layers.device import on_device, on_host

_EDGES_AT_ONCE = 2**14


class Config(CollaborativeConfig):
    translation: Literal["transr"] = "transr"


class BiInteraction(nn.Module):
    """LeakyReLU(W1 (e + n)) + LeakyReLU(W2 (e * n)) at length 1, for a node e and the weighted sum n of its tails."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.rate_factor = 0.2
        self.of_sum, self.of_product = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim, bias=False)
        nn.init.eye_(self.of_sum.weight)

    def forward(self, own: Tensor, around: Tensor) -> Tensor:
        return unit(leaky_relu(self.of_sum(own + around), 0.2) + leaky_relu(self.of_product(own * around), 0.2))


class Layers(Propagation):
    def __init__(self, config: Config, inputs: Inputs, people: int) -> None:
        super().__init__(config, inputs, people)
        self.layers = nn.ModuleList(BiInteraction(config.dim) for _ in range(config.depth))
        self._weights: list[Tensor] = []

    @torch.no_grad()
    def attention(self) -> list[Tensor]:
        """For each layer's edges, softmax of (W_r e_t) . tanh(W_r e_h + e_r), which is e_t times a vector per run."""
        nodes, translation, found = self.knowledge.entities(self.field.nodes), self.knowledge.translation, []
        assert translation.spaces is not None
        for edges in self.field.layers:
            heads = nodes[edges.heads]
            queries = heads[edges.run_owners]
            relations = on_host(edges.run_relations)
            for relation in np.unique(relations).tolist():
                runs = on_device(np.flatnonzero(relations == relation), nodes.device)
                space = translation.spaces[relation]
                queries[runs] = (queries[runs] @ space.T + translation.relations[relation]).tanh() @ space
            chunks = zip(edges.runs.split(_EDGES_AT_ONCE), edges.tails.split(_EDGES_AT_ONCE), strict=True)
            logits = [(queries.index_select(0, runs) * nodes.index_select(0, tails)).sum(1) for runs, tails in chunks]
            found.append(edges.softmax(torch.cat(logits)))
            nodes = heads
        return found

    def refresh(self) -> None:
        """As in the paper, the attention is renewed once an epoch and takes no gradient."""
        self._weights = self.attention()

    def first_attention(self) -> Tensor:
        return self._weights[0]

    def step(self, level: int, nodes: Tensor, edges: Edges, cases: Cases | None) -> Tensor:
        self._weights = self._weights or self.attention()
        return self.layers[level](nodes.index_select(0, edges.heads), edges.sum_tails(self._weights[level], nodes))


class KGAT(Collaborative):
    config: Config
    name = "kgat"
    citation = "Wang et al., KGAT: Knowledge Graph Attention Network for Recommendation, KDD 2019"
    network_class = Layers
