"""A knowledge graph in numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextitem.base.storage import read_arrays, read_json, write_arrays, write_json
from nextitem.data.arrays import Ragged, distinct_pairs, offsets_of
from nextitem.data.split import View

INTERACT = "interact"


@dataclass(frozen=True)
class Graph:
    """The first entities are the catalogue's items, under their own numbers."""

    triples: np.ndarray  # [n, 3]: head, relation, tail
    paths: np.ndarray  # [items, levels]: the entities of each item's categories, coarsest first; -1 past its last
    entities: list[str]
    relations: list[str]
    collaborative: bool  # `on` adds who interacted with what

    @property
    def items(self) -> int:
        return len(self.paths)

    def on(self, view: View) -> Graph:
        """The graph to learn from beside a view. Its interactions come from that view's events alone."""
        if not self.collaborative:
            return self
        log = view.log
        # A sequence without a user stands for one.
        known = np.full(len(log.lengths), -1) if log.users is None else log.users
        people = log.spread(np.where(known < 0, view.users + np.arange(len(known)), known))
        people, items = distinct_pairs(people, log.items)
        present, people = np.unique(people, return_inverse=True)
        names = [f"user:{view.user_ids[n]}" if n < view.users else f"sequence:{n - view.users}" for n in present]
        added = np.stack([people + len(self.entities), np.full(len(items), len(self.relations)), items], 1)
        triples = np.concatenate([self.triples, added.astype(np.int32)])
        return Graph(triples, self.paths, self.entities + names, [*self.relations, INTERACT], False)

    def with_inverses(self) -> Graph:
        inverses = self.triples[:, ::-1] + np.array([0, len(self.relations), 0], np.int32)
        relations = self.relations + [f"inverse of {name}" for name in self.relations]
        return replace(self, triples=np.concatenate([self.triples, inverses]), relations=relations)

    def neighbours(self) -> Ragged:
        """For each entity the others that a triple joins it to, in either direction; ascending, each once."""
        ends = self.triples[self.triples[:, 0] != self.triples[:, 2]][:, ::2]
        sources, targets = distinct_pairs(ends.ravel(), ends[:, ::-1].ravel())
        return Ragged(offsets_of(np.bincount(sources, minlength=len(self.entities))), targets)

    def renumbered(self, numbers: np.ndarray) -> Graph:
        """Item `numbers[i]` takes over all that the graph says about item i."""
        triples, paths = self.triples.copy(), np.empty_like(self.paths)
        triples[:, ::2] = np.append(numbers, np.arange(self.items, len(self.entities)))[triples[:, ::2]]
        paths[numbers] = self.paths
        return replace(self, triples=triples, paths=paths)

    def save(self, folder: Path) -> None:
        arrays = {"triples": self.triples, "paths": self.paths, "collaborative": np.array([self.collaborative])}
        write_arrays(folder / "graph.safetensors", arrays)
        write_json(folder / "entities.json", self.entities)
        write_json(folder / "relations.json", self.relations)

    @classmethod
    def load(cls, folder: Path) -> Graph:
        arrays = read_arrays(folder / "graph.safetensors")
        entities, relations = read_json(folder / "entities.json"), read_json(folder / "relations.json")
        return cls(arrays["triples"], arrays["paths"], entities, relations, bool(arrays["collaborative"][0]))
