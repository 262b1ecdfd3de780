"""What a view's events say about each item and each pair of items.

All are rates, so that a ranker that learned on the counts of train can use those of train plus validation.
"""

from typing import NamedTuple

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import NO_ITEMS, Ragged, offsets_of, stable_order
from nextitem.models.counting.visits import last_visits, strongest
from nextitem.models.inputs import CONTENT_DIM, Inputs

ITEM_FACTS = (
    "popularity",
    "popularity in the newest 30%",
    "popularity in the newest 10%",
    "popularity in the newest 2%",
    "trend",
    "first seen",
    "last seen",
    "repeat rate",
    "immediate repeat rate",
    "rate of opening a sequence",
)
PAIR_FACTS = ("next", "soon after", "soon before", "near lately", "near by cosine")
_NEXT, _AFTER, _BEFORE, _LATELY, _NEARNESS = range(len(PAIR_FACTS))
_REACH, _KEPT = 8, 150


class Counts(NamedTuple):
    items: np.ndarray  # [items, ITEM_FACTS]
    offsets: np.ndarray  # each item's most frequent partners, as a sparse row
    partners: np.ndarray
    pairs: np.ndarray  # [partners, PAIR_FACTS]
    entity_offsets: np.ndarray  # the rest is the items' content
    entities: np.ndarray
    entity_kinds: np.ndarray
    vectors: np.ndarray  # [items, features, CONTENT_DIM]


def count(inputs: Inputs) -> Counts:
    view, content = inputs.view, inputs.content
    log, total = view.log, view.popularity
    when = np.empty(len(log))  # from 0 for the oldest event to 1 for the newest
    if view.rules.chronological:
        when[np.arange(len(log)) if log.times is None else stable_order(log.times)] = np.linspace(0, 1, len(log))
    else:
        when[:] = (log.count_before(np.ones(len(log), bool)) + 1) / log.spread(log.lengths)

    def events(mask: np.ndarray) -> np.ndarray:
        return np.bincount(log.items[mask], minlength=view.items)

    def per_million(mask: np.ndarray) -> np.ndarray:
        return events(mask) * 1e6 / max(1, mask.sum())

    recent = [per_million(when >= 1 - share) for share in (1, 0.3, 0.1, 0.02)]
    first_seen, last_seen = np.ones(view.items), np.zeros(view.items)
    np.minimum.at(first_seen, log.items, when)
    np.maximum.at(last_seen, log.items, when)
    opens = np.append(True, np.diff(log.sequences) != 0)
    repeats = total - np.diff(last_visits(log, view.items).offsets)
    habits = repeats, events(~opens & (log.items == np.roll(log.items, 1))), events(opens)
    rates = [(counts + 5 * counts.sum() / len(log)) / (total + 5) for counts in habits]
    trend = (recent[2] + 1e6 / len(log)) / (recent[0] + 1e6 / len(log))
    facts = np.stack([*recent, trend, first_seen, last_seen, *rates], 1).astype(np.float32)

    freshness = np.exp((when - 1) / 0.15)
    indexed = log.offsets, log.items, log.sequences, offsets_of(total), stable_order(log.items)
    offsets, partners, pairs = _pairs(indexed, freshness)
    entities = content.entities or Ragged(np.zeros(view.items + 1, np.int64), NO_ITEMS)
    vectors = np.array(content.vectors, np.float32).reshape(-1, view.items, CONTENT_DIM).swapaxes(0, 1).copy()
    return Counts(facts, offsets, partners, pairs, entities.offsets, entities.values, content.entity_kinds, vectors)


@njit(cache=True)
def _pairs(log: tuple[np.ndarray, ...], freshness: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item's strongest partners, with the PAIR_FACTS of each."""
    offsets, items, sequences, event_offsets, events = log
    total = event_offsets[1:] - event_offsets[:-1]
    room = np.minimum(total * 2 * _REACH, _KEPT).sum()
    rows, partners = np.zeros(len(total) + 1, np.int64), np.empty(room, np.int32)
    pairs, sums = np.empty((room, len(PAIR_FACTS)), np.float32), np.zeros((len(total), len(PAIR_FACTS)))
    weights = 1 / np.arange(1, _REACH + 1)
    roots = np.sqrt(weights)
    met = np.empty(len(total) + 1, np.uint32)  # unsigned indices need no check for a sign
    strengths = np.empty(len(total))
    for item in range(len(total)):
        size, fresh = 0, 0.0
        for event in events[event_offsets[item] : event_offsets[item + 1]]:
            start, end = offsets[sequences[event]], offsets[sequences[event] + 1]
            fresh += freshness[event]
            for near in range(max(start, event - _REACH), min(end, event + _REACH + 1)):
                if near == event:
                    continue
                other = np.uint32(items[np.uint64(near)])
                between = np.uint64(abs(near - event) - 1)
                met[size] = other  # it stays only if it is new, which no branch could predict
                size += sums[other, _NEARNESS] == 0
                sums[other, _NEXT] += near == event + 1
                sums[other, _AFTER if near > event else _BEFORE] += weights[between]
                sums[other, _LATELY] += weights[between] * freshness[event]
                sums[other, _NEARNESS] += roots[between]
        others, place = met[:size], rows[item]
        for slot, other in enumerate(others):
            strengths[slot] = sums[other, _NEARNESS] + sums[other, _LATELY]
        for other in strongest(others, strengths[:size], _KEPT):
            partners[place] = other
            visits, both = total[item] + 2.0, np.sqrt(total[item] * total[other]) + 5
            for fact, divisor in enumerate((visits, visits, visits, fresh + 2, both)):
                pairs[place, fact] = sums[other, fact] / divisor
            place += 1
        rows[item + 1] = place
        for other in others:
            for fact in range(len(PAIR_FACTS)):
                sums[other, fact] = 0
    return rows, partners[: rows[-1]].copy(), pairs[: rows[-1]].copy()
