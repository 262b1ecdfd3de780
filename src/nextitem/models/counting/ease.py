"""EASE: ridge regression of each item on all the others, in closed form."""

from typing import Any

import numpy as np
import psutil
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse
from scipy.linalg import lapack

from nextitem.base.errors import InputError
from nextitem.base.jit import njit
from nextitem.data.queries import Queries
from nextitem.models.base import HistoryConfig, Model, Profile, Range
from nextitem.models.inputs import Inputs

_COPIES = 3  # of the items x items matrix, at the peak: solving, saving and loading
_BLOCK = 64


class Config(HistoryConfig):
    l2: PositiveFloat = 200
    decay: float = Field(1, gt=0, le=1)  # an item's weight for each step back; the paper has none
    max_length: PositiveInt = 1000
    for_earlier_events = ("decay",)


class EASE(Model):
    config: Config
    name = "ease"
    citation = "Steck, Embarrassingly Shallow Autoencoders for Sparse Data, WWW 2019"
    search_space = {"l2": Range(1, 3000, log=True), "decay": Range(0.3, 1)}
    stored = ("weights",)

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        if profile.rebuys_baskets:
            return {"decay": 0.995}
        return {} if profile.top_n else {"decay": 0.7, "max_length": 50}

    def learn(self, inputs: Inputs) -> None:
        log, items = inputs.view.log, self.sizes.items
        needed, available = _COPIES * 4 * items**2, psutil.virtual_memory().available
        if needed > available:
            raise InputError(
                f"ease needs about {needed / 1e9:,.1f} GB for {items:,} items, and {available / 1e9:,.1f} GB are free. "
                "Raise split.min_item_count, or use decay-knn."
            )
        seen = sparse.csr_array((np.ones(len(log), np.float32), (log.sequences, log.items))).sign()
        seen.sort_indices()
        gram = np.zeros((items, items), np.float32)
        by_item = seen.tocsc()
        _count_pairs((seen.indptr, seen.indices), (by_item.indptr, by_item.indices), gram)
        gram[np.diag_indices(items)] += self.config.l2
        factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
        if failed:
            raise InputError("ease cannot solve its regression on this data. Raise model.l2.")
        self.weights = inverse = lapack.spotri(factor, overwrite_c=True)[0].T  # the lower triangle
        diagonal = inverse.diagonal().copy()
        for first in range(0, items, _BLOCK):  # a whole transposition would miss the cache at every cell
            inverse[: first + _BLOCK, first : first + _BLOCK] += inverse[first : first + _BLOCK, : first + _BLOCK].T
        self.weights /= -diagonal
        np.fill_diagonal(self.weights, 0)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        history, ages = queries.recent(self.config.max_length)
        # An item counts once, at its latest place.
        _, latest = np.unique((history.owners.astype(np.int64) * len(out) + history.values)[::-1], return_index=True)
        kept = len(ages) - 1 - latest
        entries = (self.config.decay ** ages[kept]).astype(np.float32), (history.owners[kept], history.values[kept])
        out[:] = (sparse.csr_array(entries, shape=out.shape[::-1]) @ self.weights).T


@njit(cache=True)
def _count_pairs(by_sequence: tuple[np.ndarray, ...], by_item: tuple[np.ndarray, ...], gram: np.ndarray) -> None:
    """Fill the lower triangle, which is all that the solver reads. Each sequence's items are ascending."""
    offsets, items = by_sequence
    visit_offsets, sequences = by_item
    for item in range(len(visit_offsets) - 1):
        for sequence in sequences[visit_offsets[item] : visit_offsets[item + 1]]:
            for other in items[offsets[sequence] : offsets[sequence + 1]]:
                if other > item:
                    break
                gram[item, other] += 1
