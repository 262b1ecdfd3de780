"""Array operations on lists of lists, which are kept as flat values with offsets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NO_ITEMS = np.empty(0, np.int64)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each list starts, and after them where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: np.ndarray) -> np.ndarray:
    """For each value, the number of its list."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    indices = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def changes(*columns: np.ndarray) -> np.ndarray:
    """True at the first row, and wherever a column differs from the row before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def run_offsets(is_first: np.ndarray) -> np.ndarray:
    return np.append(np.flatnonzero(is_first), len(is_first))


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of integers.

    Sorting values that carry their row in the low bits uses numpy's SIMD sort, which its stable argsort cannot.
    Keys too wide to share 64 bits with the row take several passes, lowest digits first.
    """
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys))
    row_bits = len(keys).bit_length()
    lowest = int(keys.min())
    order = None
    for shift in range(0, (int(keys.max()) - lowest).bit_length(), 64 - row_bits):
        packed = np.subtract(keys if order is None else keys[order], lowest, dtype=np.int64).view(np.uint64)
        packed >>= shift
        packed <<= row_bits
        packed |= np.arange(len(keys), dtype=np.uint32)
        packed.sort()
        packed &= (1 << row_bits) - 1
        order = packed.view(np.int64) if order is None else order[packed.view(np.int64)]
    assert order is not None
    return order


def order_by(keys: Sequence[np.ndarray]) -> np.ndarray:
    """A stable argsort by several integer keys, the first deciding."""
    order = stable_order(keys[-1])
    for key in reversed(keys[:-1]):
        order = order[stable_order(key[order])]
    return order


def occurring(codes: np.ndarray, count: int) -> np.ndarray:
    """Which of the first `count` numbers are among the codes, of which -1 is none."""
    found = np.zeros(count + 1, bool)
    found[codes] = True
    return found[:-1]


def count_distinct_pairs(first: np.ndarray, second: np.ndarray) -> int:
    return int(np.count_nonzero(changes(_sorted_pairs(first, second))))


def _sorted_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    keys = np.left_shift(first, 32, dtype=np.int64)
    keys |= second
    keys.sort()
    return keys


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending. Both must fit 31 bits."""
    keys = _sorted_pairs(first, second)
    keys = keys[changes(keys)]
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each of length 1; a zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


@dataclass(frozen=True)
class Ragged:
    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> Ragged:
        values = np.array([value for row in lists for value in row], np.int32)
        return cls(offsets_of(np.array([len(row) for row in lists], np.int64)), values)

    @classmethod
    def singles(cls, values: np.ndarray) -> Ragged:
        return cls(np.arange(len(values) + 1), values)

    @property
    def owners(self) -> np.ndarray:
        return owners_of(self.offsets)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where the values of these lists lie."""
        return ranges(self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

    def take(self, rows: np.ndarray) -> Ragged:
        return Ragged(offsets_of(self.offsets[rows + 1] - self.offsets[rows]), self.values[self.positions(rows)])

    def take_or_empty(self, rows: np.ndarray) -> Ragged:
        """An empty list for -1, and for a row past the last."""
        exists = (rows >= 0) & (rows < len(self.offsets) - 1)
        starts = self.offsets[np.where(exists, rows, 0)]
        lengths = self.offsets[np.where(exists, rows + 1, 0)] - starts
        return Ragged(offsets_of(lengths), self.values[ranges(starts, lengths)])

    def followed_by(self, other: Ragged) -> Ragged:
        """Each list, and then the same one of `other`."""
        places = np.repeat(self.offsets[1:], np.diff(other.offsets))
        return Ragged(self.offsets + other.offsets, np.insert(self.values, places, other.values))
