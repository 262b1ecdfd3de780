"""A table as a person or a program saved it: delimited text, JSON, Parquet or a workbook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.header_line import find_layout
from nextitem.datasets.parsing.headers import Role, plain
from nextitem.datasets.parsing.sheet import FILE, ROW, Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.typed_files import read_json, read_parquet
from nextitem.datasets.parsing.workbooks import read_workbook

_PARQUET = ("parquet", "pq")
_JSON = ("jsonl", "ndjson", "json")
_WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
SUFFIXES = ("csv", "tsv", "tab", "txt", *_JSON, *_PARQUET, *_WORKBOOKS)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def table_files(stem: str) -> list[str]:
    return [f"{stem}.{suffix}" for suffix in SUFFIXES]


def read_user_file(
    source: Source, file: TextFile, roles: Mapping[str, Role], named: Mapping[str, str], header: Sequence[str] = ()
) -> list[tuple[Sheet, str]]:
    """Each table of the file, trimmed and with blanks as nulls, and the place of its header.

    The roles help to find the header. `header` names the columns of a text file that has none.
    """
    if file.suffix in _WORKBOOKS:
        tables = read_workbook(file, roles, named, header)
        source.applied |= {"sheets"} | {"header" for sheet, _ in tables if sheet.columns == list(header)}
    elif file.suffix in _PARQUET:
        tables = [(read_parquet(file), file.name)]
    elif file.suffix in _JSON:
        source.applied.add("encoding")
        tables = [(read_json(file), file.name)]
    else:
        layout = find_layout(file, roles, named, header)
        source.applied |= {"encoding", "delimiter", "quoting"} | (set() if layout.skip_lines else {"header"})
        above = sum(bool(line.strip(' \t\r\n,;|"')) for line in islice(file.lines(), max(0, layout.skip_lines - 1)))
        source.count(file, above)
        source.drop("a line above the header", above)
        tables = [(layout.read(), f"{file.name}, line {max(1, layout.skip_lines)}")]
    return [(_with_partitions(tidy(source, file, sheet), file), where) for sheet, where in tables]


def read_one_table(source: Source, file: TextFile, roles: Mapping[str, Role]) -> tuple[Sheet, str]:
    """For files other than the events, to which the dataset's `header` and `sheets` do not apply."""
    shared = [name for name in ("header", "sheets") if getattr(file.settings, name) == getattr(source.settings, name)]
    file = replace(file, settings=file.settings.model_copy(update=dict.fromkeys(shared, ())))
    tables = read_user_file(source, file, roles, {}, file.settings.header)
    if len(tables) > 1:
        raise InputError(f"{file.name} has {len(tables)} sheets. Name one in columns.per_file.{file.path.name}.sheets.")
    return tables[0]


def tidy(source: Source, file: TextFile, sheet: Sheet) -> Sheet:
    sheet = sheet.with_columns(cs.by_dtype(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    trimmed = cs.string().str.strip_chars()
    sheet = sheet.with_columns(pl.when(trimmed != "").then(trimmed).name.keep())
    sheet = sheet.filter(pl.any_horizontal(pl.exclude(ROW, FILE).is_not_null()))
    source.count(file, rows := len(sheet))
    named = [name for name in sheet.columns if not name.startswith("(")]
    if named and all(sheet[name].dtype == pl.String for name in named):
        # Exports that were joined end to end repeat their header.
        header = pl.all_horizontal(cs.by_name(name).str.strip_prefix("\ufeff").eq_missing(name) for name in named)
        sheet = sheet.filter(~header)
        source.drop("repeated header", rows - len(sheet))
    blank = [name for name in sheet.columns if name not in named and sheet[name].null_count() == len(sheet)]
    return replace(sheet, frame=sheet.frame.drop(blank))


def _with_partitions(sheet: Sheet, file: TextFile) -> Sheet:
    """Hive and Spark move a column into the folders' names, as in `date=2024-03-13/part-0.parquet`."""
    for folder in PurePath(file.name).parent.parts:
        name, equals, value = map(unquote, folder.partition("="))
        if name and equals and plain(name) not in map(plain, sheet.columns):
            sheet = sheet.with_columns(pl.lit(None if value in ("", _HIVE_NULL) else value, pl.String).alias(name))
    return sheet
