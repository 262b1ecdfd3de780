"""Which rows of the events table stay, and where their sequences start."""

import numpy as np
import polars as pl

from nextitem.base.settings import microseconds
from nextitem.data.arrays import changes
from nextitem.data.log import Log
from nextitem.prepare.settings import SessionizeSettings
from nextitem.prepare.ties import in_a_set


class Selection:
    def __init__(self, table: Log, settings: SessionizeSettings, is_read: np.ndarray) -> None:
        """`table` and `is_read` have a value for each row."""
        self._table = table
        self._settings = settings
        self.rows = np.arange(len(table), dtype=np.int32)
        self.first = np.empty(0, bool)  # after `cut`, true at each of `rows` that starts a sequence
        self.dropped: dict[str, int] = {}
        self._drop(~is_read, "the action is neither an input nor a target")
        if settings.min_rating and table.ratings is not None:
            self._drop(table.ratings[self.rows] < settings.min_rating, "the rating is below sessionize.min_rating")
        if settings.window and table.times is not None:
            start = table.times.max() - microseconds(settings.window)
            self._drop(table.times[self.rows] <= start, "older than sessionize.window")

    def cut(self, groups: np.ndarray) -> list[str]:
        """Cut the sorted rows into sequences. Gives a description of each kind of cut within a group."""
        self.first = changes(groups[self.rows])
        cuts = []
        if (gap := self._settings.gap) and self._table.times is not None:
            self.first[1:] |= np.diff(self._table.times[self.rows]) > microseconds(gap)
            cuts.append(f"cut after {gap} idle")
        if row_gap := self._settings.row_gap:
            self.first[1:] |= np.abs(np.diff(self.rows)) > row_gap
            cuts.append(f"cut at a gap of over {row_gap:,} rows")
        return cuts

    def drop_repeats(self, keys: list[np.ndarray]) -> None:
        """`keys` are the columns that the rows were sorted by."""
        columns = [column for column in (self._table.items, self._table.actions) if column is not None]
        if self._settings.drop_duplicates and keys:
            opens_set = self.first | changes(*(key[self.rows] for key in keys))
            places = in_a_set(opens_set)
            ties = pl.DataFrame([np.cumsum(opens_set[places]), *(column[self.rows[places]] for column in columns)])
            duplicate = np.zeros(len(self.rows), bool)
            duplicate[places] = ties.select(~pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
            self._drop(duplicate, "exact duplicates")
        if self._settings.collapse_repeats:
            self._drop(~(self.first | changes(*(column[self.rows] for column in columns))), "consecutive repeats")

    def _drop(self, unwanted: np.ndarray, reason: str) -> None:
        """No repeat starts a sequence, so `first` stays right."""
        if unwanted.any():
            self.dropped[reason] = int(unwanted.sum())
            self.rows = self.rows[~unwanted]
            self.first = self.first[~unwanted] if len(self.first) else self.first
