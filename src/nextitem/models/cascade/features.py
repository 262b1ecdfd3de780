"""The candidates of each query, and a row of features for each."""

from collections.abc import Sequence

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.queries import Queries
from nextitem.models.cascade.counts import ITEM_FACTS, PAIR_FACTS, Counts

Lists = Sequence[tuple[np.ndarray, np.ndarray]]  # for each source its best items and their scores, [queries, n]

_HISTORY, _PAIRED, _DECAY = 50, 8, 0.7
_SOURCE = ("score", "log rank", "gap to the best", "share of the best")
_SESSION = ("visits", "steps since the last visit", "decayed visits", "visits right after the last item")
_QUERY = ("length", "share of repeats", "run of the last item", "last item's popularity", "last item's repeat rate")
_ITEM, _PAIR = len(ITEM_FACTS), len(PAIR_FACTS)
_AT_CONTENT = len(_SESSION) + len(_QUERY) + _ITEM + 2 * _PAIR + 1


def feature_names(sources: Sequence[str], contents: Sequence[str]) -> list[str]:
    """`contents` names the relations, and then the kinds of vector."""
    pairs = [f"{fact}, from {origin}" for origin in ("the last item", "the session") for fact in PAIR_FACTS]
    shared = [f"{content}: likeness to {whom}" for content in contents for whom in ("the last item", "the session")]
    by_source = [f"{source} {fact}" for source in sources for fact in _SOURCE]
    return [*_SESSION, *_QUERY, *ITEM_FACTS, *pairs, "partners in the session", *shared, *by_source]


def describe(queries: Queries, lists: Lists, depths: Sequence[int], counts: Counts) -> tuple[Ragged, np.ndarray]:
    """Each source brings in its first `depth` items, the first source first. Gives [candidates, features]."""
    items, scores = (np.stack(part) for part in zip(*lists, strict=True))
    history, _ = queries.recent(_HISTORY)
    width = len(feature_names([""] * len(lists), [""] * (counts.kinds + counts.vectors.shape[1])))
    rows = np.zeros((len(queries) * sum(depths), width), np.float32)
    chosen, sizes = np.empty(len(rows), np.int32), np.zeros(len(queries), np.int64)
    _describe(history.offsets, history.values, items, scores, np.array(depths), tuple(counts[:4]), chosen, sizes, rows)
    candidates, rows = Ragged(offsets_of(sizes), chosen[: sizes.sum()]), rows[: sizes.sum()]
    shared = rows[:, _AT_CONTENT : -len(_SOURCE) * len(lists)]
    _compare(history.offsets, history.values, candidates.offsets, candidates.values, *counts[4:], shared)
    return candidates, rows


def source_columns(rows: np.ndarray, sources: int) -> np.ndarray:
    """The columns that the ranker also weighs linearly: all that the sources say, except their raw scores."""
    columns = np.arange(rows.shape[1])[-len(_SOURCE) * sources :]
    return columns.reshape(sources, -1)[:, 1:].ravel()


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
    facts, pair_offsets, partners, pairs = counts
    row_of, end = np.full(len(facts), -1, np.int32), 0
    at_query = len(_SESSION)
    at_item = at_query + len(_QUERY)
    at_pairs = at_item + _ITEM
    at_sources = rows.shape[1] - len(_SOURCE) * len(items)
    for query in range(len(sizes)):
        start, history = end, histories[offsets[query] : offsets[query + 1]][::-1]
        for source in range(len(items)):
            for item in items[source, query, : depths[source]]:
                if item >= 0 and row_of[item] < 0:
                    row_of[item], chosen[end] = end, item
                    end += 1
        sizes[query] = end - start

        for source in range(len(items)):
            listed, column = (items[source, query] >= 0).sum(), at_sources + len(_SOURCE) * source
            top = scores[source, query, 0]
            # A candidate that the source did not list stands behind its last, with that one's score.
            for rank in range(listed, -1 if listed else 0, -1):
                row = start if rank == listed else row_of[items[source, query, rank]]
                score = scores[source, query, min(rank, listed - 1)]
                for each in range(row, end if rank == listed else row + (row >= 0)):
                    rows[each, column], rows[each, column + 1] = score, np.log(1 + rank)
                    rows[each, column + 2], rows[each, column + 3] = score - top, max(-1, score / (abs(top) + 1e-20))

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
                weights += weight
            weight *= _DECAY

        about_query = len(history), repeats / len(history), run, facts[last, 0], facts[last, 8]
        for each in range(start, end):
            for column in range(at_pairs + _PAIR, _AT_CONTENT):
                rows[each, column] /= weights
            rows[each, at_query], rows[each, at_query + 1], rows[each, at_query + 2] = about_query[:3]
            rows[each, at_query + 3], rows[each, at_query + 4] = about_query[3:]
            for fact in range(_ITEM):
                rows[each, at_item + fact] = facts[chosen[each], fact]
            row_of[chosen[each]] = -1


@njit(cache=True, nogil=True, fastmath=True)
def _compare(
    offsets: np.ndarray,
    histories: np.ndarray,
    candidate_offsets: np.ndarray,
    candidates: np.ndarray,
    entity_offsets: np.ndarray,
    entities: np.ndarray,
    kinds: np.ndarray,
    vectors: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each relation the entities shared, and for each kind of vector the cosine: to the last item, and decayed."""
    at_vectors = out.shape[1] - 2 * vectors.shape[1]
    held, means = np.zeros((len(kinds), 2), np.float32), np.empty((2, *vectors.shape[1:]), np.float32)
    for query in range(len(offsets) - 1):
        recent = histories[offsets[query] : offsets[query + 1]][::-1][:_PAIRED]
        means[0], means[1] = vectors[recent[0]], 0
        for age, seen in enumerate(recent):
            weight = _DECAY**age * (1 - _DECAY) / (1 - _DECAY ** len(recent))
            means[1] += weight * vectors[seen]
            for entity in entities[entity_offsets[seen] : entity_offsets[seen + 1]]:
                held[entity, 0] += age == 0
                held[entity, 1] += weight
        for row in range(candidate_offsets[query], candidate_offsets[query + 1]):
            item = candidates[row]
            for whom in range(2):
                for place in range(entity_offsets[item], entity_offsets[item + 1]):
                    out[row, 2 * kinds[entities[place]] + whom] += held[entities[place], whom]
                for feature in range(vectors.shape[1]):
                    cosine = np.float32(0)
                    for column in range(vectors.shape[2]):
                        cosine += vectors[item, feature, column] * means[whom, feature, column]
                    out[row, at_vectors + 2 * feature + whom] = cosine
        for seen in recent:
            for entity in entities[entity_offsets[seen] : entity_offsets[seen + 1]]:
                held[entity] = 0
