"""Lists that were shown to someone, to be ranked among themselves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.log import Log
from nextitem.data.queries import Queries

_PREFIX = "impressions."


@dataclass(frozen=True)
class Impressions:
    """Each has at least one item that was clicked, and one that was not."""

    parts: np.ndarray
    sequences: np.ndarray
    ends: np.ndarray  # the first event of its sequence that is not before it
    offsets: np.ndarray
    shown: np.ndarray  # in a random order, which breaks ties
    clicked: np.ndarray

    def queries(self, part: int, log: Log, readable: np.ndarray) -> Queries:
        rows = np.flatnonzero(self.parts == part)
        shown, clicked = (Ragged(self.offsets, values).take(rows) for values in (self.shown, self.clicked))
        targets = Ragged(offsets_of(clicked.values)[shown.offsets], shown.values[clicked.values])
        return Queries(log.keep(readable), self.sequences[rows], offsets_of(readable)[self.ends[rows]], targets, shown)

    def arrays(self) -> Arrays:
        return {_PREFIX + name: array for name, array in vars(self).items()}

    @classmethod
    def pop_from(cls, arrays: Arrays) -> Impressions | None:
        own = {name.removeprefix(_PREFIX): arrays.pop(name) for name in list(arrays) if name.startswith(_PREFIX)}
        return cls(**own) if own else None
