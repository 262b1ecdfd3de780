"""The graph that a model reads: a view's items, its people, the entities, and a node for each picture and text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch

from nextitem.data.arrays import Ragged, distinct_pairs, offsets_of, ranges, stable_order
from nextitem.data.graph import Graph
from nextitem.data.log import Log
from nextitem.models.graph.edges import Edges


class Field(NamedTuple):
    """All that some nodes' outputs depend on."""

    nodes: np.ndarray  # ascending; the first layer's input
    layers: list[Edges]


@dataclass(frozen=True)
class Triples:
    """Nodes go: items, people, entities, then `items` more for each modality. Every triple has its inverse."""

    rows: np.ndarray  # [n, 3]: head, relation, tail
    ids: int  # the nodes before the modalities
    nodes: int
    relations: int  # with the inverses, and last of all the loop of a node that has no triple
    entity_names: Sequence[str] = ()  # of the last nodes before the modalities
    relation_names: Sequence[str] = ()

    @classmethod
    def of(cls, graph: Graph | None, items: int, people: int, modalities: Sequence[np.ndarray]) -> Self:
        """Each modality is a mask of the items that have it. Relation 0 is left for `with_events`."""
        facts, ids, first = np.empty((0, 3), np.int64), items + people, 1 + len(modalities)
        names: list[str] = []
        if graph:
            ends = graph.triples[:, ::2]
            facts = graph.triples[((ends < items) | (ends >= graph.items)).all(1)].astype(np.int64)
            ends = facts[:, ::2]
            entities, places = np.unique(ends[ends >= items], return_inverse=True)
            ends[ends >= items] = ids + places
            facts[:, 1] += first
            ids += len(entities)
            names = [graph.entities[entity] for entity in entities]
        pieces = [facts]
        for number, owners in enumerate(map(np.flatnonzero, modalities)):
            pieces.append(np.c_[owners, np.full(len(owners), 1 + number), ids + number * items + owners])
        relations = [""] * first + (graph.relations if graph else [])
        rows, nodes = _both_ways(np.concatenate(pieces), len(relations)), ids + len(modalities) * items
        return cls(rows, ids, nodes, 2 * len(relations) + 1, names, relations * 2)

    def with_events(self, log: Log, items: int, people: np.ndarray | None = None) -> Self:
        """The collaborative graph. Each sequence is a person of its own, unless `people` says whose it is."""
        people, seen = distinct_pairs(log.sequences if people is None else log.spread(people), log.items)
        events = _both_ways(np.c_[people + items, np.zeros_like(people), seen], self.relations // 2)
        return replace(self, rows=np.concatenate([self.rows, events]))

    def facts_of(self, items: int) -> Ragged:
        """For each item, the entities and items that the graph's own triples join it to."""
        heads, relations, tails = self.rows.T
        is_fact = (heads < items) & (tails < self.ids) & (relations % (self.relations // 2) > 0)
        heads, tails = distinct_pairs(heads[is_fact], tails[is_fact])
        return Ragged(offsets_of(np.bincount(heads, minlength=items)), tails)


def _both_ways(rows: np.ndarray, half: int) -> np.ndarray:
    return np.concatenate([rows, rows[:, ::-1] + [0, half, 0]]).astype(np.int32)


class Neighbourhoods:
    """Each node's triples: all, or a fixed sample of `most`."""

    def __init__(self, triples: Triples, most: int | None = None) -> None:
        rows = triples.rows
        if most:
            rows = rows[np.random.default_rng(0).permutation(len(rows))]
            rows, counts = rows[stable_order(rows[:, 0])], np.bincount(rows[:, 0])
            rows = rows[ranges(offsets_of(counts)[:-1], counts.clip(max=most))]
        alone = np.flatnonzero(np.bincount(rows[:, 0], minlength=triples.nodes) == 0)
        rows = np.concatenate([rows, np.c_[alone, np.full(len(alone), triples.relations - 1), alone]])
        heads, self._relations, self._tails = rows[stable_order(rows[:, 0] * triples.relations + rows[:, 1])].T.copy()
        self._offsets = offsets_of(np.bincount(heads))
        self._places = np.empty(triples.nodes, np.int64)

    def field(self, outputs: np.ndarray, depth: int, device: torch.device) -> Field:
        """`outputs` ascend. Each layer computes only the nodes that the next one reads."""
        nodes, layers = outputs, []
        for _ in range(depth):
            heads, counts = nodes, self._offsets[nodes + 1] - self._offsets[nodes]
            edges = ranges(self._offsets[heads], counts)
            tails = self._tails[edges]
            nodes = np.union1d(heads, tails)
            self._places[nodes] = np.arange(len(nodes))
            ends = self._places[heads], offsets_of(counts), self._relations[edges], self._places[tails]
            layers.append(Edges(*ends, device))
        return Field(nodes, layers[::-1])
