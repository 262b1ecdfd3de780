"""Cells that hold several values: real lists, and lists that were saved as text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import polars as pl

LIST = pl.List(pl.String)
LEVEL_MARK = " > "
# As Python, JSON and PostgreSQL print a list, and as RecBole's files keep one without its brackets.
_SAVED_LIST = r"""(?s)^(\[.*\]|\{[^:]*\}|['"].*['"], *['"].*['"]|'[^']*')$"""


def as_lists(values: pl.Series) -> pl.Series | None:
    """Lists of text, or None if the column holds no lists. An inner list is a path, and becomes `a > b`."""
    if isinstance(values.dtype, pl.List):
        if not values.dtype.inner.is_nested():
            return values.cast(LIST)
        return pl.Series(values.name, [None if cell is None else _texts(cell) for cell in values.to_list()], LIST)
    if values.dtype != pl.String:
        return None
    is_list = values.str.contains(_SAVED_LIST)
    if is_list.sum() * 2 <= values.count() or values.str.contains(r"^\{[^,]*-[^,]*\}$").all():  # or a GUID
        return None
    distinct = pl.DataFrame({"text": values, "is_list": is_list}).drop_nulls().unique()
    parsed = pl.Series([_texts(_parse(text)) if listed else [text] for text, listed in distinct.rows()], dtype=LIST)
    cells = values.to_frame("text").join(distinct.with_columns(parsed=parsed), "text", "left", maintain_order="left")
    return cells["parsed"].alias(values.name)


def to_lists(values: pl.Series) -> pl.Series:
    lists = as_lists(values)
    return values.cast(pl.String).str.split("|") if lists is None else lists


def as_records(values: pl.Series) -> pl.Series | None:
    """Lists of records, or None if the column holds none."""
    if values.dtype == pl.String and values.head(100).str.contains(r"^\[\s*\{").any():
        with suppress(pl.exceptions.PolarsError, TypeError):
            texts = pl.Series(values.name, [cell and json.dumps(_parse(cell)) for cell in values])
            values = texts.str.json_decode(infer_schema_length=None)
    return values if values.dtype == pl.List(pl.Struct) else None


def _parse(text: str) -> list[Any]:
    inside = text[1:-1] if text[0] in "[{" else text
    try:
        return json.loads(f"[{inside}]", parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        pass
    try:
        return ast.literal_eval("[" + inside.replace("' '", "', '") + "]")  # NumPy prints no commas
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return [value.strip(" '\"") for value in re.split(r",|(?<=\d) +(?=\d)", inside)]


def _texts(values: list[Any]) -> list[str]:
    return [text for value in values if (text := _text(value))]


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return LEVEL_MARK.join(_texts(list(value)))
    if isinstance(value, dict):
        return _text(value.get("name"))
    return "" if value is None else str(value).strip()
