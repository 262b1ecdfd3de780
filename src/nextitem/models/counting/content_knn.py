"""Content-KNN: the items whose words, attributes and vectors are most like those of the history."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from nextitem.base.errors import InputError
from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.base import HistoryConfig, Model, Profile, Range
from nextitem.models.counting.goals import recent_counts
from nextitem.models.counting.visits import add_rows
from nextitem.models.inputs import Inputs
from nextitem.models.terms import Terms

_HALF_LIFE = 0.1  # of an item's popularity, as a share of the log's span


class Config(HistoryConfig):
    decay: float = Field(0.7, gt=0, le=1)  # for each step back
    popularity: NonNegativeFloat = 0.05  # the weight of the logarithm of an item's events, beside its cosine
    max_length: PositiveInt = 8
    for_earlier_events = ("decay",)


class ContentKNN(Model):
    name = "content-knn"
    config: Config
    citation = "Pazzani and Billsus, Content-Based Recommendation Systems, 2007"
    search_space = {"decay": Range(0.2, 1), "popularity": Range(0, 0.2)}
    takes_content = True
    optional = ("graph", "text")

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        defaults = {"train": {"cold_items": profile.needs_new_items}}
        return defaults | ({"decay": 1, "max_length": 32} if profile.top_n else {})

    def learn(self, inputs: Inputs) -> None:
        content, view = inputs.content, inputs.view
        if not content:
            raise InputError("content-knn needs the items' attributes, text or pictures, as features of its run.")
        self.vectors = np.hstack([np.empty((view.items, 0), np.float32), *content.vectors])
        self.terms = [Terms.of(lists, view.items) for lists in (content.words, content.entities) if lists]
        self._index = [terms.transposed() for terms in self.terms]
        self.kinds = np.array([len(content.vectors) + len(self.terms)])

        events = recent_counts(view, np.ones(len(view.log), bool), _HALF_LIFE) * len(view.log)
        # An item that has had no chance yet is taken to be as popular as an average one.
        events[view.popularity == 0] = events[view.popularity > 0].mean()
        self.prior = (self.config.popularity * np.log1p(events)).astype(np.float32)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        history, ages = queries.recent(self.config.max_length)
        owners = history.owners
        weights = self.config.decay**ages
        weights = (weights / np.bincount(owners, weights)[owners] / self.kinds).astype(np.float32)
        means = np.add.reduceat(self.vectors[history.values] * weights[:, None], history.offsets[:-1])
        scores = means @ self.vectors.T  # by query, since each adds to items all over the catalogue
        for terms, index in zip(self.terms, self._index, strict=True):
            places = Ragged(terms.offsets, terms.columns).positions(history.values)
            counts = terms.offsets[history.values + 1] - terms.offsets[history.values]
            entries = owners.repeat(counts), terms.columns[places], weights.repeat(counts) * terms.weights[places]
            add_rows(entries, tuple(index), scores.T)
        np.add(scores.T, self.prior[:, None], out=out)

    def state(self) -> Arrays:
        arrays = {"vectors": self.vectors, "kinds": self.kinds, "prior": self.prior}
        for number, terms in enumerate(self.terms):
            arrays |= {f"{name}{number}": array for name, array in terms._asdict().items()}
        return arrays

    def restore(self, state: Arrays) -> None:
        self.vectors = state["vectors"]
        self.kinds = state["kinds"]
        self.prior = state["prior"]
        count = sum(name.startswith("offsets") for name in state)
        self.terms = [Terms(*(state[f"{name}{number}"] for name in Terms._fields)) for number in range(count)]
        self._index = [terms.transposed() for terms in self.terms]
