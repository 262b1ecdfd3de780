"""Each item's nearest items by its text or its picture, as in the item graph of FREEDOM (Zhou and Shen, MM 2023).

A dense layer on a few dozen components learns little more than an item's kind, which its category says too. The
nearest titles are those of the same product line, and what their events have taught is new.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from nextitem.data.arrays import NO_ITEMS, Ragged, distinct_pairs, offsets_of

_SHRINKAGE = 0.03  # of the mean variance, added to each direction's, so that whitening does not blow up mere noise
_BLOCK = 2**14  # items that are all compared with each other
_ROWS_AT_ONCE = 1024


def whitening(features: Tensor) -> Tensor:
    """The matrix after which the features vary about equally in all directions, and keep their mean square length."""
    variances, directions = torch.linalg.eigh(features.T @ features / max(1, len(features)))
    factors = (variances + _SHRINKAGE * variances.mean() + 1e-12).rsqrt()
    length = (variances * factors**2).sum().clamp_min(1e-12).sqrt()
    return directions * (factors / length) @ directions.T


def similar_items(features: Tensor, has_events: np.ndarray, count: int) -> Ragged:
    """For each item, up to `count` others that have events, by the cosine of the whitened features.

    An item whose features are 0 neither has any nor is one.
    """
    described = np.flatnonzero(features.any(1).numpy())
    matrix = whitening(features[described])
    owners, found = [NO_ITEMS], [NO_ITEMS]
    for block in _blocks(features, described):
        candidates = block[has_events[block]]
        vectors = normalize(features[candidates] @ matrix)
        for first in range(0, len(block), _ROWS_AT_ONCE):
            items = block[first : first + _ROWS_AT_ONCE]
            cosines = features[items] @ matrix @ vectors.T
            best = candidates[cosines.topk(min(count + 1, len(candidates))).indices.numpy()]
            is_other = best != items[:, None]
            rows, places = np.nonzero(is_other & (is_other.cumsum(1) <= count))
            owners.append(items[rows])
            found.append(best[rows, places])
    heads, tails = distinct_pairs(np.concatenate(owners), np.concatenate(found))
    return Ragged(offsets_of(np.bincount(heads, minlength=len(features))), tails)


def _blocks(features: Tensor, items: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the items across the direction in which they differ most, so that time does not grow with their square."""
    if len(items) <= _BLOCK:
        yield items
        return
    direction = torch.linalg.eigh(features[items].T.cov()).eigenvectors[:, -1]
    order = np.argsort((features[items] @ direction).numpy(), kind="stable")
    for half in np.array_split(items[order], 2):
        yield from _blocks(features, half)
