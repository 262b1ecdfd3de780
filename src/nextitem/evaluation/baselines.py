"""The simple baselines, which a shop could have without any training."""

import numpy as np

from nextitem.data.arrays import Ragged
from nextitem.data.split import VALID, Rules, Split
from nextitem.models import model_class
from nextitem.models.inputs import Inputs
from nextitem.ranking.ranker import Ranker

POPULARITY = "pop"


def baseline_names(rules: Rules, has_users: bool) -> list[str]:
    """Those that list a customer's own items have nothing to offer where seen items are left out."""
    names = [POPULARITY, "bestsellers"]
    if not rules.exclude_seen:
        names += ["recently-viewed"] + ["buy-again"] * has_users
    return names


def validation_ranks(split: Split, rows: np.ndarray) -> dict[str, Ragged]:
    """For each baseline, as it learns from train, the ranks of the targets of these validation cases."""
    inputs = Inputs(split.view("train"))
    view = inputs.view
    cases = split.cases(VALID, view.items, inputs.blank).take(rows)
    assert cases.targets
    ranks = {}
    for name in baseline_names(split.rules, cases.users is not None):
        kind = model_class(name)
        model = kind(kind.config_class()(), inputs.sizes)
        model.learn(inputs)
        ranking = Ranker(model.score, view.popularity, split.rules.exclude_seen, inputs.blank).rank(cases, 1)
        ranks[name] = Ragged(cases.targets.offsets, ranking.ranks)
    return ranks
