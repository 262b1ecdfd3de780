"""Boosted trees as plain arrays, which load without LightGBM and are walked without a branch."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import NO_ITEMS

DEPTH = 6
_INNER = 2**DEPTH - 1
_BLOCK = 64


class Trees(NamedTuple):
    """Every tree is full. Node n's children are 2n + 1 and, above the threshold, 2n + 2."""

    features: np.ndarray  # [trees, inner nodes]
    thresholds: np.ndarray
    leaves: np.ndarray  # [trees, leaves]
    slopes: np.ndarray  # [features]: the linear model that the trees correct; empty for none

    @classmethod
    def of(cls, dumped: list[dict[str, Any]], slopes: np.ndarray = NO_ITEMS) -> Self:
        """From the `tree_info` of LightGBM's `dump_model`."""
        shape = len(dumped), _INNER
        features, bounds = np.zeros(shape, np.uint32), np.full(shape, np.inf)
        leaves = np.zeros((len(dumped), _INNER + 1), np.float32)
        for tree, info in enumerate(dumped):
            pending = [(0, info["tree_structure"])]
            while pending:
                place, node = pending.pop()
                if "split_feature" in node:
                    features[tree, place], bounds[tree, place] = node["split_feature"], node["threshold"]
                    pending += [(2 * place + 1, node["left_child"]), (2 * place + 2, node["right_child"])]
                elif place < _INNER:  # an early leaf is reached by always going left
                    pending.append((2 * place + 1, node))
                else:
                    leaves[tree, place - _INNER] = node["leaf_value"]
        nearest = bounds.astype(np.float32)
        thresholds = np.where(nearest > bounds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        return cls(features, thresholds, leaves, slopes.astype(np.float32))

    def with_bonus(self, feature: int, bonus: float) -> Self:
        """With one more tree, which adds the bonus where this feature is 0 or less."""
        split: dict[str, Any] = {"split_feature": feature, "threshold": 0}
        split |= {"left_child": {"leaf_value": bonus}, "right_child": {"leaf_value": 0}}
        stump = self.of([{"tree_structure": split}])
        return self._replace(
            features=np.vstack([self.features, stump.features]),
            thresholds=np.vstack([self.thresholds, stump.thresholds]),
            leaves=np.vstack([self.leaves, stump.leaves]),
        )

    def predict(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) < 4096:
            return _walk(rows, *self)
        with ThreadPoolExecutor() as pool:
            return np.concatenate(list(pool.map(lambda part: _walk(part, *self), np.array_split(rows, 4))))

    def contributions(self, rows: np.ndarray, row: int) -> np.ndarray:
        """[features]: how far each takes this row from the mean of all. They add up to that difference.

        A split is credited with the change in the mean leaf of the rows that have come the same way so far.
        """
        credit, trees = self.slopes * (rows[row] - rows.mean(0)).astype(float), np.arange(len(self.leaves))
        ways = [np.zeros((len(rows), len(trees)), np.int64)]
        for _ in range(DEPTH):
            values = np.take_along_axis(rows, self.features[trees, ways[-1]], 1)
            ways.append(2 * ways[-1] + 1 + (values > self.thresholds[trees, ways[-1]]))
        leaves = self.leaves[trees, ways[-1] - _INNER]
        means = [leaves.mean(0, where=nodes == nodes[row]) for nodes in ways]
        for nodes, change in zip(ways[:-1], np.diff(means, axis=0), strict=True):
            np.add.at(credit, self.features[trees, nodes[row]], change)
        return credit


@njit(cache=True, nogil=True)
def _walk(
    rows: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    sums = np.zeros(len(rows), np.float32)
    for first in range(0, len(rows), _BLOCK):  # a block of rows stays in cache while every tree visits it
        block, out = rows[first : first + _BLOCK], sums[first : first + _BLOCK]
        for row in range(len(block)):
            for column in range(len(slopes)):
                out[row] += slopes[column] * block[row, column]
        for tree in range(len(leaves)):
            feature, threshold, leaf = features[tree], thresholds[tree], leaves[tree]
            for row in range(len(block)):
                node = np.uint64(0)
                for _ in range(DEPTH):
                    node += node + np.uint64(1) + np.uint64(block[row, feature[node]] > threshold[node])
                out[row] += leaf[node - np.uint64(_INNER)]
    return sums
