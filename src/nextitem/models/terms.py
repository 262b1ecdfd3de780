"""The items' words or attributes as TF-IDF vectors."""

from typing import NamedTuple

import numpy as np

from nextitem.data.arrays import Ragged, distinct_pairs, offsets_of, stable_order

# A term that more items share says little, and each query that has it would visit all of them.
_MOST_SHARERS = 2000


class Terms(NamedTuple):
    """A sparse matrix, by rows."""

    offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, lists: Ragged | None, items: int) -> "Terms":
        """A row for each item, of length 1 before the terms that no query needs are left out."""
        if lists is None or not len(lists.values):
            return cls(np.zeros(items + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        owners, terms = distinct_pairs(lists.owners, lists.values)
        sharers = np.bincount(terms)[terms]
        weights = np.log((1 + items) / sharers)
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
        kept = (sharers > 1) & (sharers <= _MOST_SHARERS)
        offsets = offsets_of(np.bincount(owners[kept], minlength=items))
        return cls(offsets, terms[kept].astype(np.int32), weights[kept].astype(np.float32))

    @property
    def width(self) -> int:
        return int(self.columns.max(initial=-1)) + 1

    def transposed(self) -> "Terms":
        order = stable_order(self.columns)
        rows = Ragged(self.offsets, self.columns).owners.astype(np.int32)
        return Terms(offsets_of(np.bincount(self.columns)), rows[order], self.weights[order])
