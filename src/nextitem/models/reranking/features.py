"""The candidates of each query, and a row of features for each."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from nextitem.core.arrays import Ragged, offsets_of
from nextitem.core.queries import Queries
from nextitem.models.reranking.counts import ITEM_FACTS, PAIR_FACTS, Counts

Lists = Sequence[tuple[np.ndarray, np.ndarray]]  # for each source its best items and their scores, [queries, n]

_ABSENT = -1e9
_HISTORY, _PAIRED, _DECAY = 50, 8, 0.7
_SOURCE = ("score", "rank", "gap to the best", "share of the best")
_SESSION = ("visits", "steps since the last visit", "decayed visits", "visits right after the last item")
_QUERY = ("length", "share of repeats", "run of the last item", "last item's popularity", "last item's repeat rate")
_ITEM, _PAIR = len(ITEM_FACTS), len(PAIR_FACTS)


def feature_names(sources: Sequence[str], traits: int) -> list[str]:
    pairs = [f"{fact}, from {origin}" for origin in ("the last item", "the session") for fact in PAIR_FACTS]
    shared = [f"trait {n} shared with {whom}" for n in range(traits) for whom in ("the last item", "the session")]
    by_source = [f"{source} {fact}" for source in sources for fact in _SOURCE]
    return [*_SESSION, *_QUERY, *ITEM_FACTS, *pairs, "partners in the session", *shared, *by_source]


def describe(queries: Queries, lists: Lists, depths: Sequence[int], counts: Counts) -> tuple[Ragged, np.ndarray]:
    """Each source brings in its first `depth` items, the first source first. Gives [candidates, features]."""
    items, scores = (np.stack(part) for part in zip(*lists, strict=True))
    history, _ = queries.recent(_HISTORY)
    width = len(feature_names([""] * len(lists), counts.traits.shape[1]))
    rows = np.zeros((len(queries) * sum(depths), width), np.float32)
    chosen, sizes = np.empty(len(rows), np.int32), np.zeros(len(queries), np.int64)
    _describe(history.offsets, history.values, items, scores, np.array(depths), tuple(counts), chosen, sizes, rows)
    return Ragged(offsets_of(sizes), chosen[: sizes.sum()]), rows[: sizes.sum()]


@njit(cache=True, nogil=True)
def _describe(
    offsets: np.ndarray,
    histories: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    depths: np.ndarray,
    counts: tuple[np.ndarray, ...],
    chosen: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
) -> None:
    facts, pair_offsets, partners, pairs, traits = counts
    row_of, end = np.full(len(facts), -1, np.int32), 0
    at_query = len(_SESSION)
    at_item = at_query + len(_QUERY)
    at_pairs = at_item + _ITEM
    at_traits = at_pairs + 2 * _PAIR + 1
    at_sources = at_traits + 2 * traits.shape[1]
    for query in range(len(sizes)):
        start, history = end, histories[offsets[query] : offsets[query + 1]][::-1]
        for source in range(len(items)):
            for item in items[source, query, : depths[source]]:
                if item >= 0 and row_of[item] < 0:
                    row_of[item], chosen[end] = end, item
                    end += 1
        sizes[query] = end - start

        rows[start:end, at_sources:] = _ABSENT
        for source in range(len(items)):
            top, column = scores[source, query, 0], at_sources + len(_SOURCE) * source
            for rank, item in enumerate(items[source, query]):
                row = row_of[item]
                if item >= 0 and row >= 0:
                    score = scores[source, query, rank]
                    rows[row, column], rows[row, column + 1] = score, -rank
                    rows[row, column + 2], rows[row, column + 3] = score - top, score / (abs(top) + 1e-20)

        last, repeats, run, weight, weights = history[0], 0, 0, 1.0, 0.0
        for age, seen in enumerate(history):
            repeats += seen in history[:age]
            run += seen == last and run == age
            row = row_of[seen]
            if row >= 0:
                rows[row, 0] += 1
                rows[row, 1] = rows[row, 1] or age + 1
                rows[row, 2] += weight
                rows[row, 3] += age + 1 < len(history) and history[age + 1] == last
            if age < _PAIRED:
                for place in range(pair_offsets[seen], pair_offsets[seen + 1]):
                    row = row_of[partners[place]]
                    if row >= 0:
                        for fact in range(_PAIR):
                            rows[row, at_pairs + fact] += pairs[place, fact] * (age == 0)
                            rows[row, at_pairs + _PAIR + fact] += pairs[place, fact] * weight
                        rows[row, at_pairs + 2 * _PAIR] += weight
                for kind in range(traits.shape[1]):
                    for each in range(start, end):
                        if traits[seen, kind] >= 0 and traits[chosen[each], kind] == traits[seen, kind]:
                            rows[each, at_traits + 2 * kind] += age == 0
                            rows[each, at_traits + 2 * kind + 1] += weight
                weights += weight
            weight *= _DECAY

        about_query = len(history), repeats / len(history), run, facts[last, 0], facts[last, 8]
        for each in range(start, end):
            for column in range(at_pairs + _PAIR, at_traits):
                rows[each, column] /= weights
            for column in range(at_traits + 1, at_sources, 2):
                rows[each, column] /= weights
            rows[each, at_query], rows[each, at_query + 1], rows[each, at_query + 2] = about_query[:3]
            rows[each, at_query + 3], rows[each, at_query + 4] = about_query[3:]
            for fact in range(_ITEM):
                rows[each, at_item + fact] = facts[chosen[each], fact]
            row_of[chosen[each]] = -1
