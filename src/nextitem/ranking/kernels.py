"""Compiled passes over a block of scores, [items, queries]. Of two equal scores, the lower item number wins."""

import numpy as np

from nextitem.base.jit import njit

_STRETCH = 64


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
    width = np.uint64(len(bars))
    flat = scores.ravel()
    # Few scores pass their bar, so a vectorised look at a stretch of them saves nearly all of the branches.
    # A narrow block's stretch covers several items, so its bars are repeated. A copy catches up when a score passes it.
    copies = np.empty((1 if width >= _STRETCH else _STRETCH, len(bars)), np.float32)
    copies[:] = bars
    repeated = copies.ravel()
    for start in range(0, len(flat), len(repeated)):
        part = flat[start : start + len(repeated)]
        for first in range(0, len(part), _STRETCH):
            # Unsigned, so that numba need not allow for negative indices.
            stretch = range(np.uint64(first), np.uint64(min(first + _STRETCH, len(part))))
            passed = np.int32(0)
            for cell in stretch:
                passed = np.int32(passed | np.int32(not part[cell] <= repeated[cell]))
            if not passed:
                continue
            for cell in stretch:
                score = part[cell]
                if score <= repeated[cell]:
                    continue
                if not score < np.inf:
                    return False
                item, query = divmod(np.uint64(start) + cell, width)
                if score > bars[query]:
                    place = last
                    while place and best_scores[query, place - 1] < score:
                        best_scores[query, place] = best_scores[query, place - 1]
                        best_items[query, place] = best_items[query, place - 1]
                        place -= 1
                    best_scores[query, place] = score
                    best_items[query, place] = item
                    bars[query] = max(bars[query], best_scores[query, last])
                repeated[cell] = bars[query]
    return True
