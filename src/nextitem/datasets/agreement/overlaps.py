"""Rows that two exports have in common."""

import numpy as np
import polars as pl

from nextitem.base.settings import SECOND
from nextitem.datasets.parsing.sheet import FILE, ROW, Sheet

_PLACE, _COPY = "\0place", "\0copy"
_SAMPLE_ROWS = 1000


def stands_in_an_earlier_file(events: Sheet) -> pl.Series:
    """A row that one file has twice and another once counts twice: repeats within a file are real."""
    frame = events.frame.with_row_index(_PLACE)
    if not {"time", "position"} & set(events.columns):
        # Without a clock, a user may well meet an item again. Only a file that starts as another does repeats it.
        numbered = frame.with_columns(pl.int_range(pl.len()).over(FILE).alias(_COPY))
        repeats = ~pl.struct(*events.columns, _COPY).is_first_distinct()
        return numbered.with_columns(repeats.alias(_COPY)).select(pl.col(_COPY).cum_min().over(FILE)).to_series()
    if "time" in events.columns:
        frame = frame.with_columns(pl.col("time").to_physical() // _coarsest_unit(frame))
    # Each export may number its rows afresh.
    columns = [name for name in events.columns if name != "position" or "time" not in events.columns]
    suspects = _suspects(frame, columns)
    suspects = suspects.with_columns(pl.int_range(pl.len()).over(FILE, *columns).alias(_COPY))
    repeated = suspects.filter(~pl.struct(*columns, _COPY).is_first_distinct())[_PLACE]
    return pl.repeat(False, len(frame), eager=True).scatter(repeated, True)


def _coarsest_unit(frame: pl.DataFrame) -> int:
    """A copy that went through a spreadsheet has lost its fractions of a second, or its seconds."""
    times = frame.filter(pl.col(ROW) < _SAMPLE_ROWS).select(FILE, pl.col("time").to_physical())
    for unit in 60 * SECOND, SECOND:
        if times.select((pl.col("time") % unit == 0).all().over(FILE).any()).item():
            return unit
    return 1


def _suspects(frame: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """The rows whose hash occurs twice. Sorting hashes is far quicker than grouping all rows."""
    if "time" in columns:
        spans = frame.group_by(FILE).agg(start=pl.col("time").min(), end=pl.col("time").max()).sort("start")
        if spans.select((pl.col("start") > pl.col("end").cum_max().shift()).all()).item():
            return frame.clear()
    hashes = frame.select(columns).hash_rows()
    ordered = np.sort(hashes.to_numpy())
    return frame.filter(hashes.is_in(pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).implode()))
