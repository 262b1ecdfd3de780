"""Triples arranged for sums over each head's own, in memory that grows with the edges and never with edges x d."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from nextitem.data.arrays import changes, offsets_of, owners_of, run_offsets, stable_order
from nextitem.models.layers.device import on_device, send


class Edges:
    """E edges from H heads to N nodes, by head and then by relation. A run is a head's edges of one relation."""

    def __init__(
        self, heads: np.ndarray, offsets: np.ndarray, relations: np.ndarray, tails: np.ndarray, device: torch.device
    ) -> None:
        """`heads` [H] and `tails` [E] are places among the nodes. Every head has an edge."""
        self._tensor = partial(on_device, device=device)
        self._heads = heads
        self._tails, self._owners = tails, owners_of(offsets)
        runs = run_offsets(changes(self._owners, relations))
        self.heads, self.offsets, self.tails = map(self._tensor, (heads, offsets, tails))
        self.owners, self.runs = self._tensor(self._owners), self._tensor(owners_of(runs))  # each [E]
        self.run_owners, self.run_relations = self._tensor(self._owners[runs[:-1]]), self._tensor(relations[runs[:-1]])
        self.run_offsets = self._tensor(np.searchsorted(runs, offsets))

    @cached_property
    def by_tail(self) -> tuple[Tensor, Tensor, Tensor]:
        """The edges in order of their tails; their heads; and each tail's offset."""
        order = stable_order(self._tails)
        offsets = offsets_of(np.bincount(self._tails))
        return self._tensor(order), self._tensor(self._owners[order]), self._tensor(offsets)

    @cached_property
    def _by_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """A key for each edge's head and tail, ascending, and the edge that has it."""
        keys = _keys(self._heads[self._owners], self._tails)
        order = stable_order(keys)
        return keys[order], order

    def without(self, first: np.ndarray, second: np.ndarray) -> Tensor:
        """[E]: false for the edges between these pairs of nodes, in either direction. Each pair has one each way."""
        keys, order = self._by_ends
        hidden = np.sort(np.append(_keys(first, second), _keys(second, first)))
        shown = np.ones(len(keys), bool)
        shown[order[np.searchsorted(keys, hidden)]] = False
        return send(torch.from_numpy(shown), self.tails.device)

    def softmax(self, logits: Tensor, shown: Tensor | None = None) -> Tensor:
        """[E] -> [E], over each head's edges. An edge that is not `shown` gets 0, even if its head has no other."""
        if shown is not None:
            return self.softmax(logits.masked_fill(~shown, -1e4)) * shown
        highest = torch.segment_reduce(logits.detach(), "max", offsets=self.offsets)
        weights = (logits - highest.index_select(0, self.owners)).exp_()
        totals = highest.new_zeros(len(highest)).index_add_(0, self.owners, weights)
        return weights / totals.index_select(0, self.owners)

    def sum_tails(self, weights: Tensor, nodes: Tensor) -> Tensor:
        """[E] and [N, d] -> [H, d]"""
        return _bags(self.tails, nodes.detach(), self.offsets, weights) + _BackToTails.apply(nodes, weights, self)

    def sum_relations(self, weights: Tensor, relations: Tensor) -> Tensor:
        """[E] and [relations, d] -> [H, d]"""
        shares = weights.new_zeros(len(self.run_relations)).index_add_(0, self.runs, weights)
        return _bags(self.run_relations, relations, self.run_offsets, shares)


class _BackToTails(torch.autograd.Function):
    """Adds nothing, and carries the gradient to the tails along edges sorted once. torch would sort at every step."""

    @staticmethod
    def forward(ctx: Any, nodes: Tensor, weights: Tensor, edges: Edges) -> Tensor:
        ctx.edges, ctx.nodes = edges, len(nodes)
        ctx.save_for_backward(weights)
        return nodes.new_zeros(()).expand(len(edges.heads), nodes.shape[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        order, heads, offsets = ctx.edges.by_tail
        offsets = torch.cat([offsets, offsets[-1:].expand(ctx.nodes + 1 - len(offsets))])
        return _bags(heads, gradient.contiguous(), offsets, ctx.saved_tensors[0].index_select(0, order)), None, None


def _keys(heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    return heads.astype(np.int64) << 32 | tails


def _bags(rows: Tensor, table: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True)
