"""Intervals and paired tests that treat a whole user or session as one draw, since its cases are not independent."""

from collections.abc import Sequence

import numpy as np

LEVEL = 0.05
_GROUPS, _RESAMPLES, _FLIPS = 2000, 2000, 9999


class Resampler:
    def __init__(self, owners: np.ndarray) -> None:
        """Many owners are dealt into fewer groups. Those are still independent, and cost less."""
        random, (distinct, numbers) = np.random.default_rng(0), np.unique(owners, return_inverse=True)
        self.owners, count = len(distinct), min(len(distinct), _GROUPS)
        self._groups = random.permutation(len(distinct))[numbers] % count
        self._draws = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
        self._sizes = self._draws @ np.bincount(self._groups)
        self._signs = random.integers(2, size=(_FLIPS, count), dtype=np.int8) * np.float32(2) - 1

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From a value for each query to one for each group, which is what the other methods take."""
        return np.bincount(self._groups, values)

    def interval(self, sums: np.ndarray) -> tuple[float, float]:
        """A percentile bootstrap of the mean over the queries."""
        low, high = np.quantile(self._draws @ sums / self._sizes, [LEVEL / 2, 1 - LEVEL / 2])
        return float(low), float(high)

    def p_values(self, others: Sequence[np.ndarray], reference: np.ndarray) -> list[float]:
        """Two-sided permutation tests, which swap the two runs within each group; corrected for their number."""
        differences = np.array(others).reshape(-1, len(reference)) - reference
        flipped = abs(self._signs @ differences.T.astype(np.float32))
        as_large = flipped >= abs(differences.sum(1)) - 1e-6 * abs(differences).sum(1)
        return holm((as_large.sum(0) + 1) / (_FLIPS + 1)).tolist()


def holm(p_values: np.ndarray) -> np.ndarray:
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected
