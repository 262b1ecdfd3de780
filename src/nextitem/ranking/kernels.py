"""Compiled passes over a block of scores, [items, queries]. Of two equal scores, the lower item number wins."""

import numpy as np

from nextitem.base.jit import njit


@njit(cache=True, nogil=True)
def exclude_history(scores: np.ndarray, items: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
    for query in range(len(starts)):
        for event in range(starts[query], ends[query]):
            scores[items[event], query] = -np.inf


@njit(cache=True, nogil=True)
def count_ahead(scores: np.ndarray, targets: np.ndarray, target_scores: np.ndarray, ahead: np.ndarray) -> None:
    """Add to `ahead` the number of items that beat each query's target."""
    for item in range(len(scores)):
        row, number = scores[item], np.int32(item)
        for query in range(len(row)):
            score, bar = row[query], target_scores[query]
            ahead[query] += (score > bar) | ((score == bar) & (number < targets[query]))


@njit(cache=True, nogil=True)
def keep_best(scores: np.ndarray, best_items: np.ndarray, best_scores: np.ndarray, bars: np.ndarray) -> bool:
    """Fill the [queries, k] lists, which start at -inf, with scores above `bars`. False on meeting a NaN or +inf."""
    last = best_items.shape[1] - 1
    for item in range(len(scores)):
        # Few scores pass their bar, so a vectorised look at a stretch of them saves nearly all of the branches.
        for first in range(0, len(bars), 64):
            # Unsigned, so that numba need not allow for negative indices. Slices would cost more than a narrow row.
            stretch, passed = range(np.uint64(first), np.uint64(min(first + 64, len(bars)))), np.int32(0)
            for query in stretch:
                passed = np.int32(passed | np.int32(not scores[item, query] <= bars[query]))
            if not passed:
                continue
            for query in stretch:
                score = scores[item, query]
                if score <= bars[query]:
                    continue
                if not score < np.inf:
                    return False
                place = last
                while place and best_scores[query, place - 1] < score:
                    best_scores[query, place] = best_scores[query, place - 1]
                    best_items[query, place] = best_items[query, place - 1]
                    place -= 1
                best_scores[query, place], best_items[query, place] = score, item
                bars[query] = max(bars[query], best_scores[query, last])
    return True
