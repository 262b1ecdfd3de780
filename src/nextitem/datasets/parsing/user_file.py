"""A table as a person or a program saved it: CSV, TSV, JSON Lines or Parquet."""

import csv
import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import polars as pl
import polars.selectors as cs

from nextitem.core.errors import InputError
from nextitem.datasets.parsing.delimited import Delimited
from nextitem.datasets.parsing.headers import Role, candidates
from nextitem.datasets.parsing.sheet import FILE, ROW, Sheet
from nextitem.datasets.parsing.source import Source, matches
from nextitem.datasets.parsing.text import TextFile

SUFFIXES = ("csv", "tsv", "tab", "txt", "jsonl", "ndjson", "parquet", "pq")
_HEADER_WITHIN = 30  # lines


def table_files(stem: str) -> list[str]:
    return [f"{stem}.{suffix}" for suffix in SUFFIXES]


def read_user_file(
    source: Source, file: TextFile, roles: Mapping[str, Role], named: Mapping[str, str]
) -> tuple[Sheet, str]:
    """The rows, trimmed and with blanks as nulls, and the place of the header. The roles help to find the header."""
    where = file.name
    if matches(file.name, ["*.xls", "*.xlsx", "*.ods"]):
        raise InputError(f"{file.name} is a workbook. Save its sheet as CSV (UTF-8).")
    if matches(file.name, ["*.parquet", "*.pq"]):
        sheet = _parquet(file)
    elif matches(file.name, ["*.jsonl", "*.ndjson", "*.json"]):
        sheet = _json_lines(file)
    else:
        layout = _layout(file, source.settings.delimiter, roles, named)
        sheet, where = layout.read(), f"{file.name}, line {layout.skip_lines}"
    return tidy(source, file, sheet), where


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


def _layout(file: TextFile, delimiter: str | None, roles: Mapping[str, Role], named: Mapping[str, str]) -> Delimited:
    """The header is the early line that, cut at one of the delimiters, names the most roles."""
    lines = list(islice(file.lines(), _HEADER_WITHIN))
    if not "".join(lines).strip():
        raise InputError(f"{file.name} is empty.")
    options = [
        Delimited(file, [cell.strip() for cell in next(csv.reader([line], delimiter=mark))], mark, number, quoted=True)
        for number, line in enumerate(lines, 1)
        for mark in delimiter or ",;\t|"
    ]

    def merit(option: Delimited) -> tuple[int, int]:
        found = sum(bool(candidates(option.columns, role, named.get(name))) for name, role in roles.items())
        return found, min(2, sum(map(bool, option.columns)))

    best = max(options, key=merit)
    names = [name or f"(column {number})" for number, name in enumerate(best.columns, 1)]
    if merit(best)[0] and (twice := [name for name in names if names.count(name) > 1]):
        raise InputError(f"{file.name}, line {best.skip_lines}: two columns are named {twice[0]!r}. Rename one.")
    if len(set(names)) < len(names):
        raise InputError(f"{file.name}, line {best.skip_lines}: this is no header. Add a line that names the columns.")
    return replace(best, columns=names)


def _parquet(file: TextFile) -> Sheet:
    try:
        frame = pl.read_parquet(file.path, glob=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{file.name} is not a whole Parquet file: {error}") from None
    return Sheet.of(frame, lambda row: f"{file.name}, row {row + 1}")


def _json_lines(file: TextFile) -> Sheet:
    lines = pl.Series(file.lines(), dtype=pl.String).str.strip_chars()
    numbers, lines = (lines != "").arg_true() + 1, lines.filter(lines != "")
    if lines.is_empty():
        raise InputError(f"{file.name} is empty.")
    try:
        frame = pl.read_ndjson(lines.str.join("\n").item().encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        for number, line in zip(numbers, lines, strict=True):
            if not _is_json_object(line):
                raise InputError(f"{file.name}, line {number}: this is not one whole JSON object.") from None
        raise InputError(f"{file.name} cannot be read as JSON Lines: {error}") from None
    if not frame.width:
        raise InputError(f"{file.name} has no fields.")
    return Sheet.of(frame, lambda row: f"{file.name}, line {numbers[row]}")


def _is_json_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False
