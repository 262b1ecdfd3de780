"""A row for each token of each case's prefix, for layers whose view of a token depends on the case."""

from torch import Tensor

from nextitem.data.arrays import offsets_of, owners_of, ranges
from nextitem.models.layers.batch import Batch


class Prefixes:
    """P pairs of a case and a token, by case and then oldest first."""

    def __init__(self, batch: Batch) -> None:
        lengths = batch.case_lengths
        self.cases, self.tokens = owners_of(offsets_of(lengths)), ranges(batch.case_tokens - lengths + 1, lengths)
        self._cases, self._tokens, self._count = batch.tensor(self.cases), batch.tensor(self.tokens), len(lengths)
        self._lengths = batch.tensor(lengths)

    def of_tokens(self, values: Tensor) -> Tensor:
        """[T, d] -> [P, d]"""
        return values.index_select(0, self._tokens)

    def of_cases(self, values: Tensor) -> Tensor:
        """[C, d] -> [P, d]"""
        return values.index_select(0, self._cases)

    def sum(self, values: Tensor) -> Tensor:
        """[P, d] -> [C, d]"""
        return values.new_zeros(self._count, values.shape[1]).index_add_(0, self._cases, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self._lengths[:, None]
