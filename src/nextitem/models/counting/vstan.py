"""VSTAN: the items of the most similar past sessions."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from nextitem.base.jit import njit
from nextitem.base.settings import Need
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import HistoryConfig, Model, Range
from nextitem.models.counting.visits import background, last_visits, strongest
from nextitem.models.inputs import Inputs


class Config(HistoryConfig):
    neighbours: PositiveInt = 500
    sample: PositiveInt = 1000  # each item of the query brings in this many of its newest sessions
    max_length: PositiveInt = 20
    reach: PositiveInt = 20  # how far from the shared item a neighbour's items still count
    idf_power: NonNegativeFloat = 2
    # Each weight is exp(-distance / its scale).
    query_scale: PositiveFloat = 1.5  # steps back in the query, for similarity
    shared_scale: PositiveFloat = 2.5  # steps back to the latest shared item, for the neighbour's vote
    age_scale: PositiveFloat = 1  # the share of all sessions that are newer than the neighbour
    after_scale: PositiveFloat = 3  # steps in the neighbour after the shared item
    before_scale: PositiveFloat = 2  # and before it
    for_earlier_events = ("query_scale", "shared_scale")


class VSTAN(Model):
    config: Config
    name = "vstan"
    citation = "Ludewig et al., Empirical Analysis of Session-based Recommendation Algorithms, UMUAI 2021"
    search_space = {
        "neighbours": Range(50, 2000, log=True),
        "idf_power": Range(0, 3),
        **{f"{name}_scale": Range(0.25, 16, log=True) for name in ("query", "shared", "age", "after", "before")},
    }
    stored = ("offsets", "items", "sequences", "visit_offsets", "visits", "idf", "strengths", "background")

    @classmethod
    def data_needs(cls, view: View) -> list[Need]:
        return [Need(("age_scale",), "a split by time", view.rules.chronological)]

    def learn(self, inputs: Inputs) -> None:
        view, log = inputs.view, inputs.view.log
        visits = last_visits(log, view.items)
        self.offsets, self.items, self.sequences = log.offsets, log.items, log.sequences
        self.visit_offsets, self.visits = visits.offsets, visits.values
        present = log.lengths > 0
        self.idf = np.log1p(present.sum() / np.diff(visits.offsets).clip(1)) ** self.config.idf_power
        ages = 1 - np.cumsum(present) / present.sum() if view.rules.chronological else 0
        distinct = np.bincount(self.sequences[visits.values], minlength=len(present))
        self.strengths = np.exp(-ages / self.config.age_scale) / np.sqrt(distinct.clip(1))
        self.background = background(view.popularity)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        config = self.config
        history, _ = queries.recent(config.max_length)
        ages, steps = np.arange(config.max_length), np.arange(config.reach + 1)
        weights = np.exp(-ages / np.array([[config.query_scale], [config.shared_scale]]))
        nearness = np.exp(-steps / np.array([[config.after_scale], [config.before_scale]]))
        past = self.offsets, self.items, self.sequences, self.visit_offsets, self.visits, self.idf, self.strengths
        out[:] = self.background[:, None]
        _vote(history.offsets, history.values, past, weights, nearness, config.sample, config.neighbours, out)


@njit(cache=True, nogil=True)
def _vote(
    query_offsets: np.ndarray,
    query_items: np.ndarray,
    past: tuple[np.ndarray, ...],
    weights: np.ndarray,
    nearness: np.ndarray,
    sample: int,
    most: int,
    out: np.ndarray,
) -> None:
    offsets, items, sequences, visit_offsets, visits, idf, strengths = past
    room = weights.shape[1] * sample
    slots = np.full(len(strengths), -1, np.int32)  # where each sequence stands among the candidates
    anchors, votes, similarities = np.empty(room, np.int64), np.empty(room), np.empty(room)
    voted_by, voter = np.zeros(len(idf), np.int64), 0
    totals, scored = np.zeros(len(idf), np.float32), np.empty(len(idf), np.int32)
    for query in range(len(query_offsets) - 1):
        newest_first, count = query_items[query_offsets[query] : query_offsets[query + 1]][::-1], 0
        for age, item in enumerate(newest_first):
            if item in newest_first[:age]:
                continue
            last = visit_offsets[item + 1]
            for visit in visits[max(visit_offsets[item], last - sample) : last][::-1]:
                sequence = sequences[visit]
                if slots[sequence] < 0:
                    slots[sequence] = count
                    anchors[count] = visit
                    votes[count] = weights[1, age]
                    similarities[count] = 0
                    count += 1
                similarities[slots[sequence]] += weights[0, age] * idf[item] * strengths[sequence]
        size = 0
        for slot in strongest(np.arange(count), similarities[:count], most):
            anchor, voter = anchors[slot], voter + 1
            start, end = offsets[sequences[anchor]], offsets[sequences[anchor] + 1]
            # Outwards from the shared item, so that an item votes once, from its nearest place.
            for step in range(min(nearness.shape[1], max(end - anchor, anchor - start + 1))):
                for side in range(2):
                    event = anchor - step if side else anchor + step
                    if start <= event < end and voted_by[items[event]] != voter:
                        item = items[event]
                        voted_by[item] = voter
                        if not totals[item]:
                            scored[size] = item
                            size += 1
                        totals[item] += max(1e-30, similarities[slot] * votes[slot] * nearness[side, step])
        for item in scored[:size]:
            out[item, query] += totals[item]
            totals[item] = 0
        for anchor in anchors[:count]:
            slots[sequences[anchor]] = -1
