"""polars and pandas DataFrames. They pass through a Parquet file, so that they are read exactly as files are."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import polars as pl
import pyarrow as pa

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some


class Frame(Protocol):
    """A polars or pandas DataFrame. pandas is optional, so its class cannot be named."""

    @property
    def columns(self) -> Any: ...


@contextmanager
def as_file(table: str | PathLike[str] | Frame, name: str) -> Iterator[Path]:
    """The path itself, or a scratch file with the DataFrame's rows. Errors and notes then name the DataFrame."""
    if isinstance(table, str | PathLike):
        yield Path(table)
        return
    with TemporaryDirectory(prefix="nextitem-") as scratch:
        file = Path(scratch, f"{name}.parquet")
        _to_polars(table, name).write_parquet(file, compression="uncompressed", statistics=False)

        def renamed(message: str) -> str:
            def place(found: re.Match[str]) -> str:
                return f"DataFrame `{name}`" + (f", row {int(found[1]) - 1} (counted from 0)" if found[1] else "")

            return re.sub(rf"{re.escape(str(file))}(?:, row (\d+))?", place, message)

        def rename_in_note(note: logging.LogRecord) -> bool:
            note.msg = renamed(note.getMessage())
            note.args = ()
            return True

        notes.addFilter(rename_in_note)
        try:
            yield file
        except InputError as error:
            error.args = (renamed(str(error)),)
            raise
        finally:
            notes.removeFilter(rename_in_note)


def _to_polars(frame: Any, name: str) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        objects = [column for column in frame if column.dtype == pl.Object]
        return frame.with_columns(
            pl.Series(column.name, [None if cell is None else str(cell) for cell in column], pl.String)
            for column in objects
        )
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(frame, pandas.DataFrame)):
        raise TypeError(f"`{name}` must be a polars or pandas DataFrame, not {type(frame).__name__}.")
    # A named index is data, as after `set_index` or `groupby`. One without a name only numbers the rows.
    frame = frame.reset_index([level for level in frame.index.names if level is not None and level not in frame])
    headers = [str(header) for header in frame.columns]
    if repeated := sorted({header for header in headers if headers.count(header) > 1}):
        raise InputError(f"DataFrame `{name}` has more than one column named {some(repeated)}.")
    return pl.DataFrame(pa.table([_to_arrow(column) for _, column in frame.items()], headers))


def _to_arrow(column: Any) -> Any:
    """A pandas column in its own type, or else as the text that a CSV file would hold."""
    if column.dtype == "category":
        codes = column.cat.codes.to_numpy()
        return _to_arrow(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert("UTC")  # polars knows no zone such as +05:30
    # Other objects are left to the readers: arrow would round an id beside a float, and guess a zone for a time.
    first = next(iter(column.dropna()), None) if column.dtype == object else ""
    if hasattr(first, "__len__"):
        try:
            values = pa.array(column, from_pandas=True)
            if not isinstance(values.type, pa.BaseExtensionType):  # periods and intervals
                return values
        except (pa.ArrowException, OverflowError, TypeError):
            pass  # the cells are of mixed types
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pa.array([None if is_missing else str(cell) for cell, is_missing in cells], pa.string())
