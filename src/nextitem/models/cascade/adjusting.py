"""Adjust a cascade's ranker to newer cases, so that it follows a shop in which other sources have come to matter."""

import numpy as np

from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.queries import Queries
from nextitem.models.cascade.boosting import Examples
from nextitem.models.cascade.model import Cascade

_BLOCK_QUERIES = 256
_BLOCK_SCORES = 2**26


def adjust_ranker(model: Cascade, cases: Queries, rows: np.ndarray) -> None:
    """Move the slopes of the ranker's linear model. The trees stay, since one day has too few cases to learn them from.

    Args:
        model: A cascade with a ranker. Its sources must not have learned from the cases.
        cases: The newer cases.
        rows: Those to learn from. None has an empty history.
    """
    items = model.sizes.items
    size = max(1, min(_BLOCK_QUERIES, _BLOCK_SCORES // items))

    def describe(chosen: np.ndarray) -> tuple[Ragged, np.ndarray]:
        blocks = np.array_split(chosen, -(-len(chosen) // size))
        found = [model.candidates(cases.take(block), np.empty((items, len(block)), np.float32)) for block in blocks]
        lists, features, _ = zip(*found, strict=True)
        offsets = offsets_of(np.concatenate([np.diff(each.offsets) for each in lists]))
        return Ragged(offsets, np.concatenate([each.values for each in lists])), np.concatenate(features)

    examples = Examples(cases, rows, describe, np.random.default_rng(0))
    if not len(examples.sizes):
        return
    examples.corrections += model.trees.predict(examples.features)  # the change is learned on top of today's scores
    columns = model.features.linear
    change = examples.slopes(columns)
    before, after = (examples.loss(examples.features @ slopes, None)[1] for slopes in (0 * change, change))
    # By chance alone, twice the gain in log-likelihood is about the number of slopes. James and Stein's rule keeps
    # the share of the change that lies beyond that.
    evidence = 2 * (before - after) * len(examples.sizes)
    if evidence > len(columns):
        slopes = model.trees.slopes + (1 - len(columns) / evidence) * change
        model.trees = model.trees._replace(slopes=slopes.astype(np.float32))
