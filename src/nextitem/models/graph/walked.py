"""MMKS's biased walks: the entities that lie around an item, gated into its vector."""

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from nextitem.base.settings import Settings
from nextitem.data.arrays import Ragged, changes, distinct_pairs, offsets_of, run_offsets
from nextitem.embeddings.walks import walk
from nextitem.models.graph.triples import Triples

_ITEMS_AT_ONCE = 50_000


class WalkConfig(Settings):
    gamma: float = Field(0.2, ge=0.01, lt=0.5)  # the weight of the previous node and its neighbours; others 1 - gamma
    walks: PositiveInt = 15
    walk_length: PositiveInt = 8
    walk_entities: NonNegativeInt = 3  # the most visited ones that are read; 0 drops the walks
    walk_dim: PositiveInt = 16


def most_visited(triples: Triples, items: int, config: WalkConfig, seed: int) -> np.ndarray:
    """[items, walk_entities], the most frequent last. An item that meets too few fills the first places itself."""
    sources, targets = distinct_pairs(*triples.rows[(triples.rows[:, ::2] < triples.ids).all(1)].T[::2])
    neighbours = Ragged(offsets_of(np.bincount(sources, minlength=triples.ids)), targets)
    found = np.arange(items).repeat(config.walk_entities).reshape(items, -1)
    linked = np.unique(sources[sources < items])
    for first in range(0, len(linked), _ITEMS_AT_ONCE):
        starts, q = linked[first : first + _ITEMS_AT_ONCE], config.gamma / (1 - config.gamma)
        walks = walk(neighbours, starts.repeat(config.walks), 1 + config.walk_length, 1, q, seed + first)
        met = np.sort(walks.reshape(len(starts), -1))
        runs, counts = run_offsets(changes(met.ravel(), starts.repeat(met.shape[1]))), np.zeros(met.shape, np.int32)
        counts.flat[runs[:-1]] = np.diff(runs)
        counts[met == starts[:, None]] = 0
        best = np.argsort(counts, kind="stable")[:, -config.walk_entities :]
        met, counts = np.take_along_axis(met, best, 1), np.take_along_axis(counts, best, 1)
        found[starts, -best.shape[1] :] = np.where(counts > 0, met, starts[:, None])
    return found


class WalkGate(nn.Module):
    """h = W GRU(the entities), z = sigmoid(w . [e; h] + b), and e' = e + z h."""

    def __init__(self, dim: int, walk_dim: int) -> None:
        super().__init__()
        self.rate_factor = 0.2
        self.gru, self.widen = nn.GRU(dim, walk_dim, bias=False), nn.Linear(walk_dim, dim, bias=False)
        self.gate = nn.Linear(2 * dim, 1)

    def forward(self, items: Tensor, entities: Tensor) -> Tensor:
        """[n, d] and [steps, n, d] -> [n, d]"""
        walked = self.widen(self.gru(entities)[1][0])
        return torch.addcmul(items, self.gate(torch.cat([items, walked], 1)).sigmoid(), walked)
