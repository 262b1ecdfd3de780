"""Files that arrive after a model was fitted. They are read as its own files were."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.settings import Values, microseconds
from nextitem.datasets.formats import find_format
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.row_filters import blocked_items, within_period, without_items
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.datasets.tables import Tables

# A `columns.until` that guards against far times lies at least this long after the log's end.
_GUARD = microseconds("15d")


def newer_settings(fitted: Values, last_time: int | None, given: Values | None = None) -> ColumnSettings:
    """The `columns` of the fit, without those that chose its own files and period, and with the `given` ones on top."""
    settings = ColumnSettings.parse("columns", fitted)
    dropped = {"files", "split"}
    if settings.until and (last_time is None or pl.Series([settings.until]).to_physical()[0] < last_time + _GUARD):
        dropped.add("until")
    return ColumnSettings.parse("columns", {key: fitted[key] for key in fitted.keys() - dropped}, given)


@contextmanager
def opened(path: Path, format_name: str, settings: ColumnSettings) -> Iterator[Source]:
    """The files at a path, with its archives unpacked."""
    source = Source(path, settings)
    with TemporaryDirectory(prefix="nextitem-") as scratch:
        source.unpack((*find_format(format_name).files, *SIDE_FILES), Path(scratch))
        yield source


def read_tables(source: Source, format_name: str) -> Tables:
    """Unlike ingest, this does not mind a setting that these files have no use for. The fit's files had one."""
    layout = find_format(format_name)
    layout.require_files(source)
    tables = layout.read(source)
    if "time" in tables.events and (source.settings.since or source.settings.until):
        tables = tables.with_rows(within_period(source, tables.events["time"]))
    if source.settings.block:
        with quiet(logging.ERROR):  # a day's file need not hold every blocked item
            tables = without_items(source, tables, blocked_items(source, tables.events["item"].unique()))
    return tables


def read_events(path: Path, format_name: str, settings: ColumnSettings) -> pl.DataFrame:
    """The events table alone."""
    with opened(path, format_name, settings) as source:
        events = read_tables(source, format_name).events
    if events.is_empty():
        dropped = f" Rows dropped: {dict(source.dropped)}." if source.dropped else ""
        raise InputError(f"{path} holds no events.{dropped}")
    return events


@contextmanager
def quiet(least: int = logging.WARNING) -> Iterator[None]:
    """Show only the notes of this level and above."""

    def is_shown(note: logging.LogRecord) -> bool:
        return note.levelno >= least

    notes.addFilter(is_shown)
    try:
        yield
    finally:
        notes.removeFilter(is_shown)
