"""Tables whose cells have types: Parquet, JSON and workbooks."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import closing, suppress

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nextitem.base.errors import InputError, unknown
from nextitem.datasets.parsing.header_line import HEADER_WITHIN, column_names
from nextitem.datasets.parsing.headers import Role, count_roles
from nextitem.datasets.parsing.limits import check_columns, expands_too_far, too_compressed
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.text import TextFile


def read_parquet(file: TextFile) -> Sheet:
    try:
        schema = pq.read_schema(file.unpacked)
        check_columns(len(schema), file.name)
        # polars cannot open a file with a zone such as +05:30. Parquet stores the times in UTC either way.
        in_utc = pa.schema(field.with_type(_without_offset(field.type)) for field in schema)
        if in_utc.types == schema.types:
            frame = pl.read_parquet(file.unpacked, glob=False)
        else:
            frame = pl.DataFrame(pq.ParquetFile(file.unpacked).read().cast(in_utc))
    except (pl.exceptions.PolarsError, pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is not a whole Parquet file: {error}") from None
    return Sheet.of(frame, lambda row: f"{file.name}, row {row + 1}")


def _without_offset(kind: pa.DataType) -> pa.DataType:
    has_offset = pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-"))
    return pa.timestamp(kind.unit, "UTC") if has_offset else kind


def read_json(file: TextFile) -> Sheet:
    """JSON Lines, or one document that lists the rows."""
    with file.unpacked.open(encoding=file.encoding, errors="replace") as text:
        is_list = text.read(1000).lstrip("\ufeff \t\r\n").startswith("[")
    if is_list:  # programs write these on one line, however long
        return _json_document(file, "".join(file.lines(longest=None)))
    with closing(file.lines()) as start:
        first = next((line.strip() for line in start if line.strip()), "")
    if not first:
        raise InputError(f"{file.name} is empty.")
    if (record := _json_object(first)) is not None:
        check_columns(len(record), f"{file.name}, line 1")
    elif file.suffix == "json":
        return _json_document(file, "".join(file.lines()))
    return _json_lines(file)


def _json_document(file: TextFile, text: str) -> Sheet:
    try:
        frame = pl.read_json(text.encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        try:
            json.loads(text)
        except json.JSONDecodeError as fault:
            raise InputError(f"{file.name}, line {fault.lineno}: this is not valid JSON ({fault.msg}).") from None
        raise InputError(f"{file.name} is not a JSON list of rows: {error}") from None
    return Sheet.of(_with_fields(frame, file), lambda row: f"{file.name}, row {row + 1}")


def _json_lines(file: TextFile) -> Sheet:
    lines = pl.Series(file.lines(), dtype=pl.String).str.strip_chars()
    numbers = (lines != "").arg_true() + 1
    lines = lines.filter(lines != "")
    try:
        frame = pl.read_ndjson(lines.str.join("\n").item().encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        for number, line in zip(numbers, lines, strict=True):
            if _json_object(line) is None:
                raise InputError(f"{file.name}, line {number}: this is not one whole JSON object.") from None
        raise InputError(f"{file.name} cannot be read as JSON Lines: {error}") from None
    return Sheet.of(_with_fields(frame, file), lambda row: f"{file.name}, line {numbers[row]}")


def _with_fields(frame: pl.DataFrame, file: TextFile) -> pl.DataFrame:
    if not frame.width:
        raise InputError(f"{file.name} has no fields.")
    check_columns(frame.width, file.name)
    return frame


def _json_object(line: str) -> dict[str, object] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return None


def read_workbook(file: TextFile, roles: Mapping[str, Role], named: Mapping[str, str]) -> list[tuple[Sheet, str]]:
    """Each sheet that is not empty, with the place of its header. Cells are read as text, like a CSV file's."""
    import fastexcel

    if zipfile.is_zipfile(file.unpacked):
        with zipfile.ZipFile(file.unpacked) as archive:
            if expands_too_far(file.unpacked.stat().st_size, sum(entry.file_size for entry in archive.infolist())):
                raise too_compressed(file.name)
    try:
        book = fastexcel.read_excel(file.unpacked)
        for name in set(file.settings.sheets) - set(book.sheet_names):
            raise unknown(f"sheet of {file.name}", name, book.sheet_names)
        grids = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in file.settings.sheets or book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"{file.name} is not a whole workbook: {str(error).splitlines()[0]}") from None
    sheets = [
        _below_header(grid, f"{file.name}, sheet {name}", roles, named) for name, grid in grids.items() if len(grid)
    ]
    if not sheets:
        raise InputError(f"{file.name} is empty.")
    return sheets


def _below_header(
    grid: pl.DataFrame, name: str, roles: Mapping[str, Role], named: Mapping[str, str]
) -> tuple[Sheet, str]:
    rows = [[(cell or "").strip() for cell in row] for row in grid.head(HEADER_WITHIN).rows()]
    header = max(range(len(rows)), key=lambda row: (count_roles(rows[row], roles, named), any(rows[row])))
    where = f"{name}, row {header + 1}"
    frame = grid[header + 1 :].rename(dict(zip(grid.columns, column_names(rows[header], where), strict=True)))
    # A workbook keeps a time of day as a time on the day before its calendar starts.
    frame = frame.select(pl.all().str.strip_prefix("1899-12-31 "))
    return Sheet.of(frame, lambda row: f"{name}, row {header + row + 2}"), where
