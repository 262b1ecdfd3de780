"""Attention over each entity's triples, shared by MMKS, MKGAT and VMKGAT."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from nextitem.models.graph.edges import Edges

Aggregator = Literal["add", "concat"]


class KGAttention(nn.Module):
    """e(h, r, t) = W1 [e_h; e_r; e_t], and pi = softmax over h's triples of LeakyReLU(w2 . e(h, r, t)).

    With W1 = (W_h, W_r, W_t), a logit is a sum of three scalars, and the weighted sum of the e(h, r, t) is
    W_h e_h + sum pi W_r e_r + W_t sum pi e_t. So no vector is ever made for a triple.
    """

    def __init__(self, dim: int, aggregator: Aggregator, keep: float = 1.0, pace: float = 1.0) -> None:
        """It starts as `keep` times the head plus the mean of its tails."""
        super().__init__()
        self.concat, self.pace = aggregator == "concat", pace
        self.triple, self.to_logit = nn.Linear(3 * dim, dim, bias=False), nn.Linear(dim, 1, bias=False)
        self.combine = nn.Linear(dim * (1 + self.concat), dim, bias=False)
        with torch.no_grad():
            self.triple.weight.mul_(0.1)[:, 2 * dim :] = torch.eye(dim)
            self.combine.weight.copy_(torch.eye(dim).repeat(1, 1 + self.concat))[:, :dim] *= keep

    def attention(self, nodes: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """[E]"""
        directions = self.to_logit(self.triple.weight.T).view(3, -1)
        as_head, as_tail = directions[::2] @ nodes.T
        by_run = as_head.index_select(0, edges.heads[edges.run_owners])
        by_run = by_run + (relations @ directions[1]).index_select(0, edges.run_relations)
        return edges.softmax(
            leaky_relu(by_run.index_select(0, edges.runs).add_(as_tail.index_select(0, edges.tails)), 0.2)
        )

    def forward(self, nodes: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """[N, d] and [relations, d] -> [H, d]"""
        weights, dim = self.attention(nodes, relations, edges), nodes.shape[1]
        # W3 e_h + e_agg, or W4 [e_h; e_agg]: either way the matrices are multiplied first.
        first = self.combine.weight[:, dim:] @ self.triple.weight if self.concat else self.triple.weight
        of_head, of_relation, of_tail = first.chunk(3, 1)
        found = edges.sum_relations(weights, relations @ of_relation.T)
        found = torch.addmm(found, edges.sum_tails(weights, nodes), of_tail.T)
        return found.addmm_(nodes.index_select(0, edges.heads), (self.combine.weight[:, :dim] + of_head).T)
