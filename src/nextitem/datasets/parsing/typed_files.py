"""Tables whose cells have types: Parquet and JSON."""

import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.limits import COLUMNS, LINE_CHARACTERS, check_columns, too_long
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
        start = text.read(1000).lstrip("\ufeff \t\r\n")
        line = 1
        # Programs write a list on one line, however long, so the limit holds for each of its rows instead.
        while start.startswith("[") and len(chunk := text.read(LINE_CHARACTERS)) == LINE_CHARACTERS:
            if "}" not in chunk:
                raise too_long(f"{file.name}, line {line}")
            line += chunk.count("\n")
    if start.startswith("["):
        return _json_document(file, "".join(file.lines(longest=None)))
    lines = pl.Series("line", file.lines(), pl.String).str.strip_chars().to_frame().with_row_index("number", 1)
    lines = lines.filter(pl.col("line") != "")
    if lines.is_empty():
        raise InputError(f"{file.name} is empty.")
    if file.suffix == "json" and not _is_object(lines["line"][0]):
        return _json_document(file, "".join(file.lines()))
    return _json_lines(file, lines)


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


def _json_lines(file: TextFile, rows: pl.DataFrame) -> Sheet:
    # Inferring a table from rows that each bring fields of their own takes minutes, so they are counted first.
    fields = rows.head(5 * COLUMNS).with_columns(pl.col("line").str.extract_all(r'"[^"\\]*" *:')).explode("line")
    if len(new := fields.filter(pl.col("line").is_first_distinct())) > COLUMNS:
        check_columns(len(new), f"{file.name}, line {new['number'][COLUMNS]}")
    numbers = rows["number"]
    # Python writes NaN for a missing number, which is no JSON.
    lines = rows["line"].str.replace_all(r'([^\\]": ?)NaN([,}])', "${1}null$2")
    try:
        frame = pl.read_ndjson(lines.str.join("\n").item().encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        for number, line in zip(numbers, lines, strict=True):
            if not _is_object(line):
                raise InputError(f"{file.name}, line {number}: this is not one whole JSON object.") from None
        raise InputError(f"{file.name} cannot be read as JSON Lines: {error}") from None
    return Sheet.of(_with_fields(frame, file), lambda row: f"{file.name}, line {numbers[row]}")


def _with_fields(frame: pl.DataFrame, file: TextFile) -> pl.DataFrame:
    if not frame.width:
        raise InputError(f"{file.name} has no fields.")
    check_columns(frame.width, file.name)
    return frame


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
