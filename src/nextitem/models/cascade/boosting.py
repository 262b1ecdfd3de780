"""Learn `cascade`'s trees from candidates whose sources never saw the answers."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize

from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.cascade.trees import DEPTH, Trees
from nextitem.ranking.ranks import MISS

Describe = Callable[[np.ndarray], tuple[Ragged, np.ndarray]]  # from the numbers of cases to candidates and features

_CHUNK = 4096
_PATIENCE = 20
_FOLDS = 5
_NEW_ITEM_BONUSES = (0.25, 0.5, 0.75, 1.0)  # in log odds
_NEW_ITEMS_MAY_COST = 0.01
_RIDGE = 10
_ALWAYS_KEPT = 10  # of a case's wrong candidates; the one at place p is kept with the chance _ALWAYS_KEPT / p


def _are_targets(candidates: Ragged, targets: Ragged) -> np.ndarray:
    keys = (lists.owners.astype(np.int64) << 32 | lists.values for lists in (candidates, targets))
    return np.isin(*keys)


class Examples:
    """The cases that have their target among the candidates, with a sample of the wrong ones."""

    def __init__(self, cases: Queries, rows: np.ndarray, describe: Describe, random: np.random.Generator) -> None:
        assert cases.targets
        parts = []
        for chunk in np.array_split(rows, -(-len(rows) // _CHUNK)):
            candidates, features = describe(chunk)
            right, owners = _are_targets(candidates, cases.targets.take(chunk)), candidates.owners
            places = np.arange(len(owners)) - candidates.offsets[owners]
            chances = np.clip(_ALWAYS_KEPT / (places + 1), 0.25, 1)
            answerable = np.bincount(owners, right, minlength=len(chunk)) > 0
            kept = answerable[owners] & (right | (random.random(len(owners)) < chances))
            sizes = np.bincount(owners[kept], minlength=len(chunk))[answerable]
            parts.append((features[kept], right[kept], -np.log(chances[kept]), sizes))
        self.features, self.right, self.corrections, self.sizes = map(np.concatenate, zip(*parts, strict=True))
        self._firsts = np.cumsum(self.sizes) - self.sizes
        self._wanted = self.right / self._per_case(np.add, self.right.astype(float))

    def _per_case(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(operation.reduceat(values, self._firsts), self.sizes) if len(values) else values

    def _chances(self, scores: np.ndarray) -> np.ndarray:
        """A softmax over each case's candidates. A rarely kept one stands for those that were left out."""
        logits = scores + self.corrections
        weights = np.exp(logits - self._per_case(np.maximum, logits))
        return weights / self._per_case(np.add, weights)

    def gradients(self, scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        chances = self._chances(scores)
        return chances - self._wanted, chances * (1 - chances)

    def _cross_entropy(self, chances: np.ndarray) -> float:
        return float(-self._wanted[self.right] @ np.log(chances[self.right] + 1e-300))

    def loss(self, scores: np.ndarray, _: object) -> tuple[str, float, bool]:
        return "loss", self._cross_entropy(self._chances(scores)) / len(self.sizes), False

    def slopes(self, columns: Sequence[int]) -> np.ndarray:
        """The best linear model on these columns. Trees would spend most of their leaves on its smooth slopes."""
        slopes = np.zeros(self.features.shape[1], np.float32)
        if not columns:
            return slopes
        values = self.features[:, columns].astype(float)
        means, spreads = values.mean(0), values.std(0)
        # A constant column's spread is rounding error. Its slope would be huge, and drown the others in float32.
        spreads[spreads <= 1e-6 * np.maximum(abs(means), 1e-6)] = np.inf
        values = (values - means) / spreads

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            chances = self._chances(values @ weights)
            penalty = _RIDGE / 2 * weights @ weights
            return self._cross_entropy(chances) + penalty, (chances - self._wanted) @ values + _RIDGE * weights

        weights = minimize(objective, np.zeros(len(columns)), jac=True, method="L-BFGS-B", options={"maxiter": 20}).x
        slopes[columns] = weights / spreads
        return slopes


def learn_trees(
    cases: Queries,
    training: np.ndarray,
    holdout: np.ndarray,
    describe: Describe,
    config: Any,
    seed: int,
    linear: Sequence[int] = (),
) -> tuple[Trees, list[float]]:
    """Boost on the `training` cases until the `holdout` stops gaining. Also return its loss after each tree.

    The trees correct a linear model on the columns `linear`.
    """
    random = np.random.default_rng(seed)
    train, valid = (Examples(cases, rows, describe, random) for rows in (training, holdout))
    if not len(train.sizes) or not len(valid.sizes):
        return Trees.of([]), []
    # On macOS, torch and LightGBM each load their own OpenMP runtime, and the second one crashes when it starts threads
    # (https://github.com/pytorch/pytorch/issues/191933, https://github.com/lightgbm-org/LightGBM/issues/6595).
    # torch needs its threads more, and may yet be used by this process, so it comes first and LightGBM gets one thread.
    on_macos = sys.platform == "darwin"
    if on_macos:
        import torch  # noqa: F401
    import lightgbm

    settings = {
        "objective": train.gradients,
        "metric": "None",
        "learning_rate": config.learning_rate,
        "max_depth": DEPTH,
        "num_leaves": 48,
        "max_bin": 63,
        "min_sum_hessian_in_leaf": 10,
        "lambda_l2": 20,
        "max_delta_step": 2,
        "feature_fraction": 0.6,
        "feature_pre_filter": False,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1 if on_macos else 0,  # 0 is OpenMP's default
        "verbose": -1,
    }
    slopes = train.slopes(linear)
    data = lightgbm.Dataset(train.features, train.right, init_score=train.features @ slopes)
    history: dict[str, Any] = {}
    booster = lightgbm.train(
        settings,
        data,
        config.trees,
        valid_sets=[data.create_valid(valid.features, valid.right, init_score=valid.features @ slopes)],
        feval=valid.loss,
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False), lightgbm.record_evaluation(history)],
    )
    return Trees.of(booster.dump_model()["tree_info"], slopes), history["valid_0"]["loss"]


def cross_validate_slopes(cases: Queries, rows: np.ndarray, describe: Describe, linear: Sequence[int]) -> np.ndarray:
    """The ranks of these cases' targets, each fifth under a linear model that has learned from the other four."""
    assert cases.targets
    random = np.random.default_rng(0)
    ranks = []
    for fold in np.array_split(rows, _FOLDS):
        examples = Examples(cases, rows[~np.isin(rows, fold)], describe, random)
        slopes = examples.slopes(linear if len(examples.sizes) else ())
        ranks.append(rerank(Trees.of([], slopes), *describe(fold), cases.targets.take(fold)))
    return np.concatenate(ranks)


def favour_new_items(
    trees: Trees,
    holdout: tuple[Ragged, np.ndarray, Ragged],
    popularity: int,
    metric: Callable[[Ragged], np.ndarray],
) -> Trees:
    """Give the items without events the largest bonus that costs the holdout under 1% of its metric.

    An item that is never shown gets no events. `holdout` has the candidates, their features and the targets, and
    `popularity` is that feature's column.
    """
    _, features, targets = holdout
    if features[:, popularity].all():
        return trees

    def quality(trees: Trees) -> float:
        return float(metric(Ragged(targets.offsets, rerank(trees, *holdout))).mean())

    chosen = trees
    least = (1 - _NEW_ITEMS_MAY_COST) * quality(trees)
    for bonus in _NEW_ITEM_BONUSES:
        favouring = trees.with_bonus(popularity, bonus)
        if quality(favouring) < least:
            break
        chosen = favouring
    return chosen


def oldest_first(cases: Queries, chronological: bool, times: np.ndarray | None) -> np.ndarray:
    """The cases that a model answers. Without a clock, whole sequences come in a fixed random order."""
    rows = np.flatnonzero(cases.lengths > 0)
    if not chronological:
        keys = np.random.default_rng(0).random(len(cases.log.offsets))[cases.sequences[rows]]
    elif times is not None:
        keys = times[rows]  # the end of the history would put last the customers who come back soonest
    else:
        keys = rows if cases.log.times is None else cases.log.times[cases.ends[rows] - 1]
    return rows[np.argsort(keys, kind="stable")]


def rerank(trees: Trees, candidates: Ragged, features: np.ndarray, targets: Ragged) -> np.ndarray:
    """Each target's place among the re-ranked candidates. One that is not among them counts as a miss."""
    order = np.lexsort((candidates.values, -trees.predict(features), candidates.owners))
    ranked = Ragged(candidates.offsets, candidates.values[order])
    hits = np.flatnonzero(_are_targets(ranked, targets))
    owners = ranked.owners[hits]
    places = dict(zip(zip(owners, ranked.values[hits], strict=True), hits - ranked.offsets[owners] + 1, strict=True))
    return np.array([places.get(pair, MISS) for pair in zip(targets.owners, targets.values, strict=True)], np.int32)
