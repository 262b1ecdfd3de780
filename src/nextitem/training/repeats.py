"""Choose the repeat bonus on validation."""

from itertools import product

import numpy as np

from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.layers.repeats import repeats
from nextitem.ranking.ranker import KEPT_CANDIDATES, Ranker
from nextitem.ranking.ranks import MISS
from nextitem.training.settings import TrainSettings

_STEPS = (0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2, 3, -3)  # of equally good bonuses, the smallest wins


def choose_repeat_bonus(ranker: Ranker, cases: Queries, settings: TrainSettings) -> tuple[float, float]:
    """Scores the cases once, and tries each pair of bonuses on their top candidates."""
    cases = cases.take(np.flatnonzero(cases.lengths))
    if ranker.exclude_seen or not len(cases):
        return 0, 0
    assert cases.targets
    targets, ranking = cases.targets, ranker.rank(cases, KEPT_CANDIDATES)
    items, owners, kinds = repeats(cases)
    events, places = np.nonzero(ranking.items[owners] == items[:, None])
    listed_kinds = np.full(ranking.items.shape, 2)  # no bonus
    listed_kinds[owners[events], places] = kinds[events]
    found, places = np.nonzero(ranking.items[targets.owners] == targets.values[:, None])
    scores, listed_kinds = ranking.scores[targets.owners[found]], listed_kinds[targets.owners[found]]

    def metric(bonus: tuple[float, float]) -> float:
        moved = scores + np.array([*bonus, 0], np.float32)[listed_kinds]
        ranks = np.full(len(targets.values), MISS)
        ranks[found] = (moved >= moved[np.arange(len(found)), places, None]).sum(1)
        return settings.metric_of(Ragged(targets.offsets, ranks))

    return max(product(_STEPS, _STEPS), key=metric)
