"""Rank the whole catalogue for each query. Evaluation and serving both come here, so their results agree."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nextitem.base import processes
from nextitem.base.errors import InputError
from nextitem.data.arrays import NO_ITEMS, Ragged
from nextitem.data.queries import Queries
from nextitem.ranking.categories import CategoryQueries
from nextitem.ranking.kernels import count_ahead, exclude_history, keep_best
from nextitem.ranking.ranks import MISS, Ranking

Scorer = Callable[[Queries, np.ndarray], None]

KEPT_CANDIDATES = 64  # the length of the validation lists that a run keeps
_INSERTED = 1024  # longer lists are sorted, since inserting costs the square of their length
_MOST_LISTED = 2**30
_BLOCK_QUERIES, _BLOCK_SCORES = 256, 2**26


@dataclass(frozen=True)
class Ranker:
    score: Scorer
    popularity: np.ndarray
    exclude_seen: bool
    blank: np.ndarray = field(default_factory=NO_ITEMS.copy)  # items that are never recommended

    def rank(self, queries: Queries, k: int) -> Ranking:
        items, targets = len(self.popularity), queries.targets
        shape = len(queries), min(k, items)
        if shape[0] * shape[1] > _MOST_LISTED:
            raise InputError(
                f"{shape[0]:,} lists of {shape[1]:,} items are over a billion entries. Lower k, or ask in parts."
            )
        ranking = Ranking(
            ranks=np.full(len(targets.values) if targets else 0, MISS, np.int32),
            items=np.full(shape, -1, np.int32),
            scores=np.full(shape, -np.inf, np.float32),
            fallback=queries.lengths == 0,
            beaten=np.zeros(len(targets.values)) if targets and queries.candidates else None,
        )
        size = max(1, min(_BLOCK_QUERIES, _BLOCK_SCORES // items, len(queries)))
        buffer = np.empty(items * size, np.float32)
        for scorer, chosen in (self.score, ~ranking.fallback), (self._score_popularity, ranking.fallback):
            all_rows = np.flatnonzero(chosen)
            for first in range(processes.rank() * size, len(all_rows), processes.count() * size):
                rows = all_rows[first : first + size]
                block = queries.take(rows)
                scores = buffer[: items * len(rows)].reshape(items, len(rows))
                scorer(block, scores)
                restrict(block, scores, self.exclude_seen, self.blank)
                if isinstance(block, CategoryQueries):  # not in `restrict`: a cascade chooses among all its candidates
                    block.cap_categories(scores, items if targets else k)
                ranking.items[rows], ranking.scores[rows] = best(scores, shape[1])
                if targets and ranking.beaten is not None:
                    places = targets.positions(rows)
                    ranking.ranks[places], ranking.beaten[places] = _among_candidates(scores, block)
                elif targets and block.targets:
                    ranking.ranks[targets.positions(rows)] = _ranks(scores, block.targets)
        processes.keep_greatest(
            ranking.ranks, ranking.items, ranking.scores, ranking.beaten
        )  # each starts at its lowest
        return ranking

    def _score_popularity(self, queries: Queries, out: np.ndarray) -> None:
        out[:] = self.popularity[:, None]


def restrict(queries: Queries, scores: np.ndarray, exclude_seen: bool, blank: np.ndarray) -> None:
    """Set to -inf the scores of the items that may not be recommended."""
    if queries.candidates:
        cells = _cells(queries.candidates, len(scores))
        kept = scores[cells]
        scores[:] = -np.inf
        scores[cells] = kept
    scores[blank] = -np.inf
    if queries.barred is not None:
        scores[queries.barred] = -np.inf
    if queries.excluded:
        scores[_cells(queries.excluded, len(scores))] = -np.inf
    if exclude_seen:
        exclude_history(scores, queries.log.items, queries.starts, queries.ends)
    if isinstance(queries, CategoryQueries):
        queries.keep_to_category(scores)


def best(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k best items of each query and their scores, each [queries, k]."""
    if k > _INSERTED and (scores < np.inf).all():
        order = np.argsort(-scores.T, kind="stable")[:, :k]
        ordered = np.take_along_axis(scores.T, order, 1)
        return np.where(ordered > -np.inf, order, -1).astype(np.int32), ordered
    shape = scores.shape[1], k
    items, values = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
    if not keep_best(scores, items, values, _first_bars(scores, k)):
        raise InputError("The model gave a NaN or infinite score. If it diverged, lower its learning rates.")
    return items, values


def _first_bars(scores: np.ndarray, k: int) -> np.ndarray:
    """For each query, a score that at least k items beat: just under the k-th greatest of many groups' maxima."""
    groups, width = 4 * k, scores.shape[1]
    depth = len(scores) // (3 * groups)
    if depth < 2:
        return np.full(width, -np.inf, np.float32)
    maxima = scores[: depth * groups].reshape(depth, groups, width).max(axis=0)
    return np.nextafter(np.sort(maxima.T)[:, -k], np.float32(-np.inf))


def _cells(lists: Ragged, items: int) -> tuple[np.ndarray, np.ndarray]:
    known = lists.values < items
    return lists.values[known], lists.owners[known]


def _ranks(scores: np.ndarray, targets: Ragged) -> np.ndarray:
    items, width = scores.shape
    owners = targets.owners
    own = np.where(targets.values < items, scores[np.minimum(targets.values, items - 1), owners], np.float32(-np.inf))
    ahead = np.zeros(len(own), np.int32)
    one_each = np.array_equal(owners, np.arange(width))
    for first in range(0, len(own), width):
        chunk = slice(first, first + width)
        columns = scores if one_each else scores.take(owners[chunk], axis=1)
        count_ahead(columns, targets.values[chunk], own[chunk], ahead[chunk])
    return np.where(own == -np.inf, MISS, ahead + 1)


def _among_candidates(scores: np.ndarray, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
    """Every candidate has a place: unknown ones come last, and of equal ones the earlier listed wins.

    Also gives the share of the wrong candidates that each target beats, a tie counting half.
    """
    assert queries.candidates and queries.targets
    shown, targets = queries.candidates, queries.targets
    values = np.full(len(shown.values), -np.inf, np.float32)
    values[shown.values < len(scores)] = scores[_cells(shown, len(scores))]
    rivals = Ragged(shown.offsets, np.arange(len(values))).take(targets.owners)
    places, starts = rivals.values, rivals.offsets[:-1]
    own = places[shown.values[places] == targets.values[rivals.owners]]
    wrong, bars = ~np.isin(places, own), values[own][rivals.owners]
    ties = values[places] == bars
    ahead = (values[places] > bars) | (ties & (places < own[rivals.owners]))
    credit = wrong * ((values[places] < bars) + ties / 2)
    return np.add.reduceat(ahead, starts) + 1, np.add.reduceat(credit, starts) / np.add.reduceat(wrong, starts).clip(1)
