"""Newer events, added to those that a model has."""

from pathlib import Path

import numpy as np
import polars as pl

from nextitem.base.errors import InputError, some
from nextitem.datasets.agreement.far_times import refuse_far_times
from nextitem.datasets.agreement.leading_zeros import with_leading_zeros
from nextitem.datasets.agreement.overlaps import stands_in_an_earlier_file
from nextitem.datasets.agreement.session_ids import with_distinct_sessions
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.settings import ColumnSettings

_IDS = ("item", "user", "session")
_VISIT = r" \(\d+\)$"  # ingest numbers the uses of a session id that starts again


def add_events(old: pl.DataFrame, new: pl.DataFrame, settings: ColumnSettings, path: Path) -> pl.DataFrame:
    """The old events, and after them the new ones that are not among those. They are checked as any two files are."""
    if new.is_empty():
        return old
    arrived = Sheet.of(_like(old, new, path), lambda row: f"{path}, event {row + 1}")
    for role in [role for role in _IDS if role in old]:
        arrived = with_leading_zeros(arrived, role, settings.leading_zeros, old[role])
    saved = Sheet.of(old, lambda row: f"The model's event {row + 1}")
    choice = settings.session_ids
    if "session" in old and choice != "unique" and old["session"].str.contains(_VISIT).any():
        choice = "restart"
    if choice == "restart":
        saved, arrived = (each.with_columns(pl.col("session").str.replace(_VISIT, "")) for each in (saved, arrived))

    arrived = arrived.filter(~_are_repeats(saved, arrived))
    if not len(arrived):
        return old
    both = Sheet.stack([saved, arrived])
    if "time" in old:
        refuse_far_times(both, settings)
    if choice == "restart" or ("session" in old and old["session"].is_in(arrived["session"].implode()).any()):
        both = with_distinct_sessions(both, choice)
    return both.frame.select(old.columns)


def _like(old: pl.DataFrame, new: pl.DataFrame, path: Path) -> pl.DataFrame:
    """The new events with the old ones' columns. A day may have no user who logged in, or no session ids."""
    optional = {"is_target", "position"} if "time" in old else {"is_target"}
    if "user" in old and "session" in old:
        optional |= {role for role in ("user", "session") if old[role].has_nulls()}
    if absent := [name for name in old.columns if name not in new and name not in optional]:
        raise InputError(
            f"{path} lacks {some(absent)}, which the model's events have. "
            f"Name the column with --set columns.{absent[0]}=NAME."
        )
    blanks = {"is_target": True, "position": 0}
    new = new.with_columns(
        pl.lit(blanks.get(name), old[name].dtype).alias(name) for name in old.columns if name not in new
    )
    return new.select(old.columns)


def _are_repeats(saved: Sheet, arrived: Sheet) -> pl.Series:
    if "time" in saved.columns:
        start = arrived.frame.select(pl.col("time").min().dt.truncate("1m")).item()
        saved = saved.filter(pl.col("time") >= start)
        # The first rows of each file show how fine its clock is.
        saved = Sheet.of(saved.frame.select(saved.columns), saved.locators[0])
    elif "position" not in saved.columns:
        hashes = (each.frame.select(each.columns).hash_rows().to_numpy() for each in (saved, arrived))
        return pl.int_range(len(arrived), eager=True) < _shared_run(*hashes)
    return stands_in_an_earlier_file(Sheet.stack([saved, arrived])).slice(len(saved))


def _shared_run(old: np.ndarray, new: np.ndarray) -> int:
    """Without a clock, how many first rows repeat a stretch of the old ones that runs to the end of either."""
    starts = np.flatnonzero(old == new[0])
    for step in range(1, min(len(new), 64)):  # few starts outlast these
        starts = starts[(starts + step >= len(old)) | (old[np.minimum(starts + step, len(old) - 1)] == new[step])]
    for start in starts.tolist():
        length = min(len(new), len(old) - start)
        if np.array_equal(old[start : start + length], new[:length]):
            return length
    return 0
