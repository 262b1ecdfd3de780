"""What a model may learn from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import NO_ITEMS, Ragged
from nextitem.data.graph import Graph
from nextitem.data.split import View


@dataclass(frozen=True)
class Sizes:
    items: int
    actions: int
    users: int
    vector_dim: int = 0  # of the pretrained item or category vectors
    categories: int = 0

    @classmethod
    def of(cls, view: View) -> Sizes:
        return cls(view.items, len(view.rules.actions), view.users)


class Taxonomy(NamedTuple):
    paths: np.ndarray  # [items, levels]: rows of `vectors`, coarsest first; -1 past an item's last
    vectors: np.ndarray
    names: Sequence[str] = ()


class Content(NamedTuple):
    """What the items are like, in a form that any model can add to its own item vectors."""

    vectors: tuple[np.ndarray, ...] = ()  # each [items, CONTENT_DIM], of length 1, or 0 where the item has none
    entities: Ragged | None = None  # for each item, the entities of the graph that it shares with other items
    entity_kinds: np.ndarray = NO_ITEMS  # for each of those its relation: 0 for the most used, and so on
    kinds: tuple[str, ...] = ()  # the stage that each of the vectors came from
    relations: tuple[str, ...] = ()  # the names of the entities' kinds
    words: Ragged | None = None  # of each item's text, as numbers
    finer: tuple[Callable[[], np.ndarray], ...] = ()  # each reads one of the vectors again, with more components

    def __bool__(self) -> bool:
        return bool(self.vectors or self.entities)

    def describes(self, items: int) -> np.ndarray:
        """[items]: true where anything is known."""
        known = np.diff(self.entities.offsets) > 0 if self.entities else np.zeros(items, bool)
        return np.any([known, *(vectors.any(1) for vectors in self.vectors)], axis=0)


CONTENT_DIM = 64


class Pairs(NamedTuple):
    """From the vilbert stage: its last layers, and what lies below them."""

    rows: np.ndarray  # each item's row in `below`, or -1
    below: Arrays
    weights: Arrays
    shape: dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """All that a model may learn from. A feature is absent unless the run has it and the model takes it.

    Args:
        view: The training events as `log`, with the number of `items` and each one's `popularity`.
        vectors: Pretrained item vectors, [items, d], for a model that requires `vectors`; 0 where an item has none.
        taxonomy: Each item's categories and their vectors, for a model that requires `taxonomy`.
        content: The items' text, pictures and attributes in compact form, for a model that `takes_content`.
        graph: The knowledge graph.
        pairs: ViLBERT's last layers and their inputs, for a model that requires `vilbert`.
    """

    view: View
    vectors: np.ndarray | None = None
    taxonomy: Taxonomy | None = None
    content: Content = Content()  # noqa: RUF009 (it is immutable)
    graph: Graph | None = None
    pairs: Pairs | None = None

    @property
    def sizes(self) -> Sizes:
        """The sizes with which to create the model."""
        sizes = Sizes.of(self.view)
        if self.taxonomy:
            categories, dim = self.taxonomy.vectors.shape
            return replace(sizes, vector_dim=dim, categories=categories)
        return sizes if self.vectors is None else replace(sizes, vector_dim=self.vectors.shape[1])

    @property
    def blank(self) -> np.ndarray:
        """The view's items about which nothing is known, neither from events nor from content."""
        known = (self.view.popularity > 0) | self.content.describes(self.view.items)
        if self.vectors is not None:
            known |= self.vectors.any(1)
        if self.taxonomy:
            known |= self.taxonomy.paths[:, 0] >= 0
        if self.pairs:
            known |= self.pairs.rows >= 0
        return np.flatnonzero(~known)
