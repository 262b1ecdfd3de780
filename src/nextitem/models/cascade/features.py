"""The candidates of each query, and a row of features for each candidate.

Features come in named blocks. To add some, write one function under `@block`: cascades that are trained from then on
use it, and saved ones keep the blocks that their settings list.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.cascade.counts import ITEM_FACTS, PAIR_FACTS, Counts

Lists = Sequence[tuple[np.ndarray, np.ndarray]]  # for each source its best items and their scores, [queries, n]

_HISTORY = 50  # events that are read
_RECENT = 8  # events that are compared with a candidate
_DECAY = 0.7  # for each step back
_POPULARITY, _REPEAT_RATE = map(ITEM_FACTS.index, ("popularity", "immediate repeat rate"))
_kernel = njit(cache=True, nogil=True)


class Pool(NamedTuple):
    """All that a block may read. A row is one candidate of one query."""

    history_offsets: np.ndarray
    histories: np.ndarray
    offsets: np.ndarray  # each query's first row
    items: np.ndarray  # [rows]
    row_of: np.ndarray  # [catalogue]; see `_enter`
    listed: np.ndarray  # [sources, queries, n]: each source's best items, then -1
    scores: np.ndarray  # and their scores
    counts: Counts


Fill = Callable[[Pool, np.ndarray], None]


class Block(NamedTuple):
    columns: Sequence[str]
    fill: Fill
    each: str
    linear: Sequence[str]


BLOCKS: dict[str, Block] = {}


def block(name: str, columns: Sequence[str], each: str = "", linear: Sequence[str] = ()) -> Callable[[Fill], None]:
    """Register a function `fill(pool, out)`, where `out` is [columns, rows] and holds zeros.

    Args:
        name: What a saved cascade knows the block by. Once released, a name must keep its columns.
        columns: The features' names, as explanations show them.
        each: `source` or `content`, to repeat the columns for each of those. `out` then has a first axis for them,
            and `{}` in a column stands for their names.
        linear: The columns that the ranker's linear model weighs too.
    """
    return lambda fill: BLOCKS.update({name: Block(columns, fill, each, linear)})


class Features:
    """The columns of some blocks, for a cascade with these sources and these kinds of content."""

    def __init__(self, blocks: Sequence[str], sources: Sequence[str], contents: Sequence[str]) -> None:
        self.names: list[str] = []
        self.linear: list[int] = []
        self._spans = []
        for part in map(BLOCKS.__getitem__, blocks):
            first = len(self.names)
            for member in {"": [""], "source": sources, "content": contents}[part.each]:
                self.linear += [len(self.names) + part.columns.index(column) for column in part.linear]
                self.names += [column.format(member) for column in part.columns]
            self._spans.append((part, slice(first, len(self.names))))

    def of(self, queries: Queries, lists: Lists, depths: Sequence[int], counts: Counts) -> tuple[Ragged, np.ndarray]:
        """Return the candidates, which are each source's first `depth` items, and their [rows, features]."""
        listed, scores = map(np.array, zip(*lists, strict=True))
        history, _ = queries.recent(_HISTORY)
        row_of = np.full(len(counts.items), -1, np.int32)
        offsets, items = _choose(listed, np.array(depths), row_of)
        pool = Pool(history.offsets, history.values, offsets, items, row_of, listed, scores, counts)
        rows = np.zeros((len(items), len(self.names)), np.float32)
        for part, span in self._spans:
            if len(out := rows.T[span]):
                part.fill(pool, out.reshape(len(out) // len(part.columns), len(part.columns), -1) if part.each else out)
        return Ragged(offsets, items), rows


@_kernel
def _choose(listed: np.ndarray, depths: np.ndarray, row_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(listed.shape[1] + 1, np.int64)
    items = np.empty(listed.shape[1] * depths.sum(), np.int32)
    end = 0
    for query in range(listed.shape[1]):
        for source, depth in enumerate(depths):
            for item in listed[source, query, :depth]:
                if item >= 0 and row_of[item] < offsets[query]:
                    row_of[item] = end
                    items[end] = item
                    end += 1
        offsets[query + 1] = end
    return offsets, items[:end]


@njit(inline="always")
def _enter(pool: Pool, query: int) -> tuple[np.ndarray, int, int]:
    """Return a query's history, newest first, and the bounds of its rows.

    Afterwards `pool.row_of` gives each of its candidates' rows, and a row out of those bounds for any other item.
    """
    start, end = pool.offsets[query], pool.offsets[query + 1]
    for row in range(start, end):
        pool.row_of[pool.items[row]] = row
    return pool.histories[pool.history_offsets[query] : pool.history_offsets[query + 1]][::-1], start, end


@block("visits", ["visits", "steps since the last visit", "decayed visits", "visits right after the last item"])
@_kernel
def _visits(pool: Pool, out: np.ndarray) -> None:
    visits, steps_since, decayed, after_last = out
    for query in range(len(pool.offsets) - 1):
        history, start, end = _enter(pool, query)
        weight = 1.0
        for age, row in enumerate(pool.row_of[history]):
            if start <= row < end:
                visits[row] += 1
                steps_since[row] = steps_since[row] or age + 1
                decayed[row] += weight
                after_last[row] += age + 1 < len(history) and history[age + 1] == history[0]
            weight *= _DECAY


@block(
    "query", ["length", "share of repeats", "run of the last item", "last item's popularity", "last item's repeat rate"]
)
@_kernel
def _query(pool: Pool, out: np.ndarray) -> None:
    for query in range(len(pool.offsets) - 1):
        history, start, end = _enter(pool, query)
        repeats = run = 0
        for age, seen in enumerate(history):
            repeats += seen in history[:age]
            run += seen == history[0] and run == age
        last = pool.counts.items[history[0]]
        for row in range(start, end):
            out[:, row] = len(history), repeats / len(history), run, last[_POPULARITY], last[_REPEAT_RATE]


@block("item", ITEM_FACTS)
@_kernel
def _item(pool: Pool, out: np.ndarray) -> None:
    for row, item in enumerate(pool.items):
        for fact in range(len(out)):
            out[fact, row] = pool.counts.items[item, fact]


_PAIRS = [f"{fact}, from {origin}" for origin in ("the last item", "the session") for fact in PAIR_FACTS]


@block("co-visitation", [*_PAIRS, "partners in the session"])
@_kernel
def _co_visitation(pool: Pool, out: np.ndarray) -> None:
    counts = pool.counts
    from_last, from_session, partners = np.split(out, [len(PAIR_FACTS), len(out) - 1])
    for query in range(len(pool.offsets) - 1):
        history, start, end = _enter(pool, query)
        weight, total = 1.0, 0.0
        for age, seen in enumerate(history[:_RECENT]):
            for pair in range(counts.offsets[seen], counts.offsets[seen + 1]):
                row = pool.row_of[counts.partners[pair]]
                if start <= row < end:
                    for fact in range(len(PAIR_FACTS)):
                        from_last[fact, row] += counts.pairs[pair, fact] * (age == 0)
                        from_session[fact, row] += counts.pairs[pair, fact] * weight
                    partners[0, row] += weight
            total += weight
            weight *= _DECAY
        for row in range(start, end):
            for fact in range(len(PAIR_FACTS)):
                from_session[fact, row] /= total
            partners[0, row] /= total


@block("content", ["{}: likeness to the last item", "{}: likeness to the session"], each="content")
@njit(cache=True, nogil=True, fastmath=True)
def _content(pool: Pool, out: np.ndarray) -> None:
    """For each relation the entities shared, and then for each kind of vector the cosine."""
    offsets, entities = pool.counts.entity_offsets, pool.counts.entities
    relations, vectors = pool.counts.entity_kinds, pool.counts.vectors
    cosines = out[len(out) - vectors.shape[1] :]
    held = np.zeros((len(relations), 2), np.float32)  # each entity's weight in the last item, and in the session
    means = np.empty((2, *vectors.shape[1:]), np.float32)  # the same for the vectors
    for query in range(len(pool.offsets) - 1):
        history, start, end = _enter(pool, query)
        recent = history[:_RECENT]
        means[0], means[1] = vectors[recent[0]], 0
        for age, seen in enumerate(recent):
            weight = _DECAY**age * (1 - _DECAY) / (1 - _DECAY ** len(recent))
            means[1] += weight * vectors[seen]
            for entity in entities[offsets[seen] : offsets[seen + 1]]:
                held[entity, 0] += age == 0
                held[entity, 1] += weight
        for row in range(start, end):
            item = pool.items[row]
            for whom in range(2):
                for place in range(offsets[item], offsets[item + 1]):
                    out[relations[entities[place]], whom, row] += held[entities[place], whom]
                for kind in range(vectors.shape[1]):
                    cosine = np.float32(0)
                    for column in range(vectors.shape[2]):
                        cosine += vectors[item, kind, column] * means[whom, kind, column]
                    cosines[kind, whom, row] = cosine
        for seen in recent:
            for entity in entities[offsets[seen] : offsets[seen + 1]]:
                held[entity] = 0


_RELATIVE = ["{} log rank", "{} gap to the best", "{} share of the best"]


@block("sources", ["{} score", *_RELATIVE], each="source", linear=_RELATIVE)
@_kernel
def _sources(pool: Pool, out: np.ndarray) -> None:
    """A candidate that a source did not list stands behind its last item, with that item's score."""
    logs = np.log(1 + np.arange(pool.listed.shape[2] + 1))
    ranks = np.empty(len(pool.items), np.int64)
    for query in range(len(pool.offsets) - 1):
        _, start, end = _enter(pool, query)
        for source in range(len(out)):
            score, log_rank, gap, share = out[source]
            scores = pool.scores[source, query]
            count = (pool.listed[source, query] >= 0).sum()
            if not count:
                continue
            ranks[start:end] = count
            for rank in range(count):
                if start <= (row := pool.row_of[pool.listed[source, query, rank]]) < end:
                    ranks[row] = rank
            for row in range(start, end):
                score[row] = scores[min(ranks[row], count - 1)]
                log_rank[row] = logs[ranks[row]]
                gap[row] = score[row] - scores[0]
                share[row] = max(-1, score[row] / (abs(scores[0]) + 1e-20))
