"""A cascade's sources, which may know different items: one that reads content also knows those without events."""

from collections.abc import Sequence

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.queries import Queries
from nextitem.models.base import Model
from nextitem.ranking.ranker import KEPT_CANDIDATES

_LAST = -1e6  # below any model's scores


class Source:
    def __init__(self, model: Model, blank: np.ndarray, items: int) -> None:
        """`blank` are the model's own items that it knows nothing about, and `items` is the number of the cascade's."""
        self.model = model
        self.blank = blank
        self.unknown = np.append(blank, np.arange(model.sizes.items, items))
        self._is_known = np.ones(items, bool)
        self._is_known[self.unknown] = False

    def readable(self, queries: Queries) -> Queries:
        return queries.reading_only(self._is_known) if len(self.unknown) else queries

    def score(self, queries: Queries, out: np.ndarray) -> None:
        """An unknown item gets -inf, and so does every item for a history of unknown ones."""
        queries = self.readable(queries)
        rows = np.flatnonzero(queries.lengths)
        own = out[: self.model.sizes.items]
        if len(rows) == len(queries):
            self.model.score(queries, own)
        else:
            own[:] = -np.inf
            if len(rows):
                scores = np.empty((len(own), len(rows)), np.float32)
                self.model.score(queries.take(rows), scores)
                own[:, rows] = scores
        out[self.unknown] = -np.inf

    def full_scores(self, queries: Queries) -> np.ndarray:
        """As `score`, but what it does not know comes last and stays in the lists."""
        scores = np.empty((len(self._is_known), len(queries)), np.float32)
        self.score(queries, scores)
        return np.maximum(scores, _LAST)


def complete(sources: Sequence[Source], queries: Queries, out: np.ndarray) -> None:
    """Fill the gaps of the first source's scores, so that lists stay full.

    A history that it cannot read goes to the first source that can, and the items that this one lacks come last.
    """
    if not len(sources[0].unknown):
        return
    out[sources[0].unknown] = _LAST
    waiting = np.flatnonzero(sources[0].readable(queries).lengths == 0)
    for source in sources[1:]:
        if not len(waiting):
            return
        unanswered = queries.take(waiting)
        out[:, waiting] = source.full_scores(unanswered)
        waiting = waiting[source.readable(unanswered).lengths == 0]


def kept_lists(ranking: Arrays, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A source's validation lists as `Source.score` would give them: empty where popularity answered in its place."""
    padding = (0, 0), (0, KEPT_CANDIDATES - ranking["items"].shape[1])  # for a source that knows fewer items
    items = np.pad(ranking["items"][rows], padding, constant_values=-1)
    scores = np.pad(ranking["scores"][rows], padding, constant_values=-np.inf)
    is_unread = ranking["fallback"][rows]
    items[is_unread] = -1
    scores[is_unread] = -np.inf
    return items, scores
