"""Recall for each action of the test targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextitem.data.arrays import owners_of
from nextitem.data.split import TEST, Split
from nextitem.ranking.ranks import MISS


def actions_of_targets(split: Split) -> np.ndarray | None:
    """The action of each test target, or -1. None where the targets have no actions."""
    if split.log.actions is None or split.impressions:
        return None
    return split.log.actions[split.is_case & (split.part == TEST)]


def distinct_actions(split: Split) -> tuple[list[str], np.ndarray | None]:
    """The names of the test targets' actions if there are several, and each target's place among them or -1."""
    actions = actions_of_targets(split)
    if actions is None:
        return [], None
    present = np.unique(actions[actions >= 0])
    if len(present) < 2:
        return [], None
    places = np.where(actions < 0, -1, np.searchsorted(present, actions))
    return [split.rules.actions[action] for action in present], places.astype(np.int16)


def recall_among(hits: np.ndarray, offsets: np.ndarray, counted: np.ndarray) -> tuple[float, int]:
    """Recall as if the `counted` targets were the only ones, and the number of queries that have any."""
    queries = owners_of(offsets)[counted]
    targets = np.bincount(queries)
    found = np.bincount(queries, hits[counted])
    asked = targets > 0
    return float((found[asked] / targets[asked]).mean()), int(asked.sum())


def recall_by_action(
    names: Sequence[str], actions: np.ndarray, offsets: np.ndarray, ranks: np.ndarray, cutoffs: Sequence[int]
) -> dict[str, dict[str, Any]]:
    """`ranks` is [seeds, targets], and each figure is the mean over the seeds."""
    figures: dict[str, dict[str, Any]] = {name: {} for name in names}
    for k in cutoffs:
        hits = ((ranks != MISS) & (ranks <= k)).mean(0)
        for place, name in enumerate(names):
            recall, cases = recall_among(hits, offsets, actions == place)
            figures[name] |= {"cases": cases, f"recall@{k}": round(recall, 6)}
    return figures
