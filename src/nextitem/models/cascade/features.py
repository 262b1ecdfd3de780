"""The candidates of each query, and a row of features for each candidate.

Features come in named blocks. To add some, write one function under `@Block`: cascades that are trained from then on
use it, and saved ones keep the blocks that their settings list.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import Ragged
from nextitem.data.log import Log
from nextitem.data.queries import Queries
from nextitem.models.cascade.counts import ITEM_FACTS, PAIR_FACTS, Counts
from nextitem.models.cascade.shop_counts import ShopCounts
from nextitem.models.terms import Terms

Lists = Sequence[tuple[np.ndarray, np.ndarray]]  # for each source its best items and their scores, [queries, n]

_CHUNK = 64  # queries whose rows stay in cache while every block visits them
_HISTORY = 50  # events of the session that are read
_RECORD = 2000  # and of the customer's record
RECENT = 8  # events that are compared with a candidate
DECAY = 0.7  # for each step back
_POPULARITY, _REPEAT_RATE = map(ITEM_FACTS.index, ("popularity", "immediate repeat rate"))
kernel = njit(cache=True, nogil=True, error_model="numpy")


class Record(NamedTuple):
    """Each query's customer's events, oldest first, earlier sessions included."""

    offsets: np.ndarray
    items: np.ndarray
    actions: np.ndarray  # -1 where unknown
    ratings: np.ndarray  # NaN where unknown
    times: np.ndarray

    @classmethod
    def of(cls, log: Log) -> "Record":
        """Kernels are compiled for one type of each array, so none may be absent."""
        actions = np.full(len(log), -1, np.int16) if log.actions is None else log.actions
        ratings = np.full(len(log), np.nan, np.float32) if log.ratings is None else log.ratings
        times = np.zeros(len(log), np.int64) if log.times is None else log.times
        return cls(log.offsets, log.items.astype(np.int32), actions, ratings, times)


_NO_RECORD = Record.of(Log(np.zeros(1, np.int64), np.empty(0)))


class Pool(NamedTuple):
    """All that a block may read. A row is one candidate of one query."""

    queries: np.ndarray  # those whose rows are to be filled now
    history_offsets: np.ndarray
    histories: np.ndarray
    offsets: np.ndarray  # each query's first row
    items: np.ndarray  # [rows]
    row_of: np.ndarray  # [catalogue]; see `enter`
    listed: np.ndarray  # [sources, queries, n]: each source's best items, then -1
    scores: np.ndarray  # and their scores
    counts: Counts
    shop: ShopCounts
    record: Record
    words: Terms


BLOCKS: dict[str, tuple["Block", Callable[[Pool, np.ndarray], None]]] = {}


class Block(NamedTuple):
    """Decorates a function `fill(pool, out)`, where `out` is [columns, rows] and holds zeros.

    Args:
        name: What a saved cascade knows the block by. Once released, a name must keep its columns.
        columns: The features' names, as explanations show them.
        each: `source`, `content` or `action`, to repeat the columns for each of those. `out` then has a first axis
            for them, and `{}` in a column stands for their names.
        linear: The columns that the ranker's linear model weighs too.
        needs: The block is used where the data has any of these: `times`, `actions`, `ratings`, `words`.
    """

    name: str
    columns: Sequence[str]
    each: str = ""
    linear: Sequence[str] = ()
    needs: Sequence[str] = ()

    def __call__(self, fill: Callable[[Pool, np.ndarray], None]) -> None:
        BLOCKS[self.name] = self, fill


class Features:
    """The columns of some blocks, for a cascade with these sources, kinds of content and actions."""

    def __init__(
        self, blocks: Sequence[str], sources: Sequence[str], contents: Sequence[str], actions: Sequence[str]
    ) -> None:
        self.names: list[str] = []
        self.linear: list[int] = []
        self.reads_record = any(set(BLOCKS[name][0].needs) - {"words"} for name in blocks)
        self._blocks = []
        for block, fill in (BLOCKS[name] for name in blocks):
            first = len(self.names)
            members = {"": [""], "source": sources, "content": contents, "action": actions}[block.each]
            for member in members:
                self.linear += [len(self.names) + block.columns.index(column) for column in block.linear]
                self.names += [column.format(member) for column in block.columns]
            shape = (len(members), len(block.columns)) if block.each else (len(block.columns),)
            if members:
                self._blocks.append((fill, slice(first, len(self.names)), shape))

    def of(
        self, queries: Queries, lists: Lists, depths: Sequence[int], counts: Counts, shop: ShopCounts, words: Terms
    ) -> tuple[Ragged, np.ndarray]:
        """Return the candidates, which are each source's first `depth` items, and their [rows, features]."""
        listed, scores = map(np.array, zip(*lists, strict=True))
        history, _ = queries.recent(_HISTORY)
        record = Record.of(queries.customer_record(_RECORD)) if self.reads_record else _NO_RECORD
        row_of = np.full(len(counts.items), -1, np.int32)
        offsets, items = _choose(listed, np.array(depths), row_of)
        rows = np.zeros((len(items), len(self.names)), np.float32)
        fills = [(fill, rows.T[span].reshape(*shape, len(items))) for fill, span, shape in self._blocks]
        for first in range(0, len(queries), _CHUNK):
            chunk = np.arange(first, min(first + _CHUNK, len(queries)))
            pool = Pool(
                chunk,
                history.offsets,
                history.values,
                offsets,
                items,
                row_of,
                listed,
                scores,
                counts,
                shop,
                record,
                words,
            )
            for fill, out in fills:
                fill(pool, out)
        return Ragged(offsets, items), rows


@kernel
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
def enter(pool: Pool, query: int) -> tuple[np.ndarray, int, int]:
    """Return a query's history, newest first, and the bounds of its rows.

    Afterwards `pool.row_of` gives each of its candidates' rows, and a row out of those bounds for any other item.
    """
    start, end = pool.offsets[query], pool.offsets[query + 1]
    for row in range(start, end):
        pool.row_of[pool.items[row]] = row
    return pool.histories[pool.history_offsets[query] : pool.history_offsets[query + 1]][::-1], start, end


@Block("visits", ["visits", "steps since the last visit", "decayed visits", "visits right after the last item"])
@kernel
def _visits(pool: Pool, out: np.ndarray) -> None:
    visits, steps_since, decayed, after_last = out
    for query in pool.queries:
        history, start, end = enter(pool, query)
        weight = 1.0
        for age, seen in enumerate(history):
            row = pool.row_of[seen]
            if start <= row < end:
                visits[row] += 1
                steps_since[row] = steps_since[row] or age + 1
                decayed[row] += weight
                after_last[row] += age + 1 < len(history) and history[age + 1] == history[0]
            weight *= DECAY


@Block(
    "query", ["length", "share of repeats", "run of the last item", "last item's popularity", "last item's repeat rate"]
)
@kernel
def _query(pool: Pool, out: np.ndarray) -> None:
    length, repeat_share, last_run, popularity, repeat_rate = out
    for query in pool.queries:
        history, start, end = enter(pool, query)
        repeats = run = 0
        for age, seen in enumerate(history):
            repeats += seen in history[:age]
            run += seen == history[0] and run == age
        length[start:end] = len(history)
        repeat_share[start:end] = repeats / len(history)
        last_run[start:end] = run
        popularity[start:end] = pool.counts.items[history[0], _POPULARITY]
        repeat_rate[start:end] = pool.counts.items[history[0], _REPEAT_RATE]


@Block("item", ITEM_FACTS)
@kernel
def _item(pool: Pool, out: np.ndarray) -> None:
    for row in range(pool.offsets[pool.queries[0]], pool.offsets[pool.queries[-1] + 1]):
        facts = pool.counts.items[pool.items[row]]
        for fact in range(len(ITEM_FACTS)):
            out[fact, row] = facts[fact]


_PAIRS = [f"{fact}, from {origin}" for origin in ("the last item", "the session") for fact in PAIR_FACTS]


@Block("co-visitation", [*_PAIRS, "partners in the session"])
@kernel
def _co_visitation(pool: Pool, out: np.ndarray) -> None:
    counts = pool.counts
    from_last, from_session, partners = out[: len(PAIR_FACTS)], out[len(PAIR_FACTS) : -1], out[-1]
    for query in pool.queries:
        history, start, end = enter(pool, query)
        weight, total = 1.0, 0.0
        for age, seen in enumerate(history[:RECENT]):
            for pair in range(np.uint64(counts.offsets[seen]), np.uint64(counts.offsets[seen + 1])):
                row = pool.row_of[np.uint32(counts.partners[pair])]  # unsigned indices need no check for a sign
                if start <= row < end:
                    for fact in range(len(PAIR_FACTS)):
                        if age == 0:
                            from_last[fact, row] = counts.pairs[pair, fact]
                        from_session[fact, row] += counts.pairs[pair, fact] * weight
                    partners[row] += weight
            total += weight
            weight *= DECAY
        for row in range(start, end):
            for fact in range(len(PAIR_FACTS)):
                from_session[fact, row] /= total
            partners[row] /= total


@Block("content", ["{}: likeness to the last item", "{}: likeness to the session"], each="content")
@njit(cache=True, nogil=True, fastmath=True)
def _content(pool: Pool, out: np.ndarray) -> None:
    """For each relation the entities shared, and then for each kind of vector the cosine."""
    offsets, entities = pool.counts.entity_offsets, pool.counts.entities
    relations, vectors = pool.counts.entity_kinds, pool.counts.vectors
    cosines = out[len(out) - vectors.shape[1] :]
    held = np.zeros((len(relations), 2), np.float32)  # each entity's weight in the last item, and in the session
    means = np.empty((2, *vectors.shape[1:]), np.float32)  # the same for the vectors
    for query in pool.queries:
        history, start, end = enter(pool, query)
        recent = history[:RECENT]
        means[0], means[1] = vectors[recent[0]], 0
        for age, seen in enumerate(recent):
            weight = DECAY**age * (1 - DECAY) / (1 - DECAY ** len(recent))
            means[1] += weight * vectors[seen]
            for entity in entities[offsets[seen] : offsets[seen + 1]]:
                held[entity, 0] += age == 0
                held[entity, 1] += weight
        for row in range(start, end):
            item = pool.items[row]
            for place in range(offsets[item], offsets[item + 1]):
                entity = np.uint32(entities[place])
                if held[entity, 1]:
                    for whom in range(2):
                        out[relations[entity], whom, row] += held[entity, whom]
            for whom in range(2):
                for kind in range(vectors.shape[1]):
                    cosine = np.float32(0)
                    for column in range(vectors.shape[2]):
                        cosine += vectors[item, kind, column] * means[whom, kind, column]
                    cosines[kind, whom, row] = cosine
        for seen in recent:
            for entity in entities[offsets[seen] : offsets[seen + 1]]:
                held[entity] = 0


_WORDS = ["the last item", "the item before", "the session", "the nearest item of the session"]


@Block(
    "words",
    [f"words in common with {whom}" for whom in _WORDS],
    linear=["words in common with the session"],
    needs=("words",),
)
@kernel
def _words(pool: Pool, out: np.ndarray) -> None:
    """Cosines of TF-IDF vectors, which keep the rare words, such as a product line's name, that dense vectors blur."""
    last, before, session, nearest = out
    offsets, words, weights = pool.words
    held = np.zeros((words.max() + 1 if len(words) else 0, RECENT), np.float32)  # each word's weight in each item
    cosines = np.empty(RECENT, np.float32)
    for query in pool.queries:
        history, start, end = enter(pool, query)
        recent = history[:RECENT]
        shares = (DECAY ** np.arange(RECENT) * (1 - DECAY) / (1 - DECAY ** len(recent))).astype(np.float32)
        for age, seen in enumerate(recent):
            for place in range(offsets[seen], offsets[seen + 1]):
                held[words[place], age] = weights[place]
        for row in range(start, end):
            cosines[:] = 0
            for place in range(offsets[pool.items[row]], offsets[pool.items[row] + 1]):
                for age in range(RECENT):
                    cosines[age] += held[words[place], age] * weights[place]
            last[row] = cosines[0]
            before[row] = cosines[1]
            for age in range(RECENT):
                session[row] += cosines[age] * shares[age]
                nearest[row] = max(nearest[row], cosines[age])
        for seen in recent:
            for word in words[offsets[seen] : offsets[seen + 1]]:
                held[word] = 0


_RELATIVE = ["{} log rank", "{} gap to the best", "{} share of the best"]


@Block("sources", ["{} score", *_RELATIVE], each="source", linear=_RELATIVE)
@kernel
def _sources(pool: Pool, out: np.ndarray) -> None:
    """A candidate that a source did not list stands behind its last item, with that item's score."""
    logs = np.log(np.arange(1, pool.listed.shape[2] + 2))
    for query in pool.queries:
        _, start, end = enter(pool, query)
        for source in range(len(out)):
            score, log_rank, gap, share = out[source]
            scores = pool.scores[source, query]
            count = (pool.listed[source, query] >= 0).sum()
            if not count:
                continue
            score[start:end], log_rank[start:end] = scores[count - 1], logs[count]
            for rank in range(count):
                row = pool.row_of[pool.listed[source, query, rank]]
                if start <= row < end:
                    score[row], log_rank[row] = scores[rank], logs[rank]
            for row in range(start, end):
                gap[row] = score[row] - scores[0]
                share[row] = max(-1, score[row] / (abs(scores[0]) + 1e-20))
