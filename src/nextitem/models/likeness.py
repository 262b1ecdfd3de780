"""A vector for a new item, borrowed from the known items that are most like it."""

import numpy as np
from scipy import sparse

from nextitem.data.arrays import Ragged
from nextitem.models.terms import Terms

_NEIGHBOURS = 10
_CELLS = 2**24  # similarities that are held at once


def tf_idf(lists: Ragged) -> sparse.csr_array:
    """A row for each list of words or entities."""
    offsets, columns, weights = terms = Terms.of(lists, len(lists.offsets) - 1)
    return sparse.csr_array((weights, columns, offsets), (len(offsets) - 1, max(1, terms.width)))


def nearest(descriptions: list[np.ndarray | sparse.csr_array], new: np.ndarray, known: np.ndarray) -> sparse.csr_array:
    """[new, known]: weights that add up to 1 over each new item's nearest known ones, or to 0 if none is like it.

    Each description has a row for every item, and their inner products add up to the similarity.
    """
    most = min(_NEIGHBOURS, len(known))
    others = [description[known].T for description in descriptions]
    blocks = [sparse.csr_array((0, len(known)), dtype=np.float32)]
    size = max(1, _CELLS // len(known))
    for first in range(0, len(new), size):
        rows = new[first : first + size]
        similarities = np.zeros((len(rows), len(known)), np.float32)
        for description, other in zip(descriptions, others, strict=True):
            similarities += description[rows] @ other
        columns = np.argpartition(similarities, -most)[:, -most:]
        weights = np.take_along_axis(similarities, columns, 1).clip(0) ** 2
        weights /= weights.sum(1, keepdims=True).clip(1e-12)
        entries = weights.ravel(), columns.ravel(), np.arange(len(rows) + 1) * most
        blocks.append(sparse.csr_array(entries, (len(rows), len(known))))
    return sparse.vstack(blocks, format="csr")
