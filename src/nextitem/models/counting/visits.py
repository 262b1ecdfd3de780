"""What the models that count events share."""

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import Ragged, changes, offsets_of, stable_order
from nextitem.data.log import Log


def last_visits(log: Log, items: int) -> Ragged:
    """For each item, its last event in each sequence that has it, in the order of the sequences."""
    events = stable_order(log.items)
    is_last = np.roll(changes(log.items[events], log.sequences[events]), -1)
    events = events[is_last]
    return Ragged(offsets_of(np.bincount(log.items[events], minlength=items)), events.astype(np.int32))


def background(popularity: np.ndarray) -> np.ndarray:
    """Scores too small to matter, which put the items that have no other score in order of popularity."""
    return (popularity / popularity.max() * 1e-12).astype(np.float32)


@njit(cache=True, nogil=True)
def strongest(keys: np.ndarray, strengths: np.ndarray, most: int) -> np.ndarray:
    """The keys with the greatest strengths. Of equal ones, the earlier stay."""
    if len(keys) <= most:
        return keys
    bar = np.partition(strengths, len(keys) - most)[len(keys) - most]
    ties, kept, count = most - (strengths > bar).sum(), np.empty(most, keys.dtype), 0
    for place in range(len(keys)):
        if strengths[place] > bar or (strengths[place] == bar and ties > 0):
            ties -= strengths[place] == bar
            kept[count] = keys[place]
            count += 1
    return kept


@njit(cache=True, nogil=True)
def add_rows(entries: tuple[np.ndarray, ...], matrix: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    """For each query, row and weight among the `entries`, add that row of a sparse matrix to the query's scores."""
    offsets, items, values = matrix
    for query, row, weight in zip(*entries):  # noqa: B905 (numba knows no `strict`)
        for place in range(offsets[row], offsets[row + 1]):
            out[items[place], query] += weight * values[place]
