"""Ids as people write them, whatever type a program stored them in."""

import polars as pl

from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.values import MISSING, as_text

_ALSO_NAMES = ["NA", "None"]  # missing values among codes, but possible ids among words
_EXACT_BITS: dict[object, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}
_ROUNDED = "Export the column again as text"


def ids(sheet: Sheet, column: str) -> pl.Series:
    """Text, with a null for each blank. Ids that have lost digits are refused, since different ones would merge."""
    values = sheet[column]
    if values.dtype.is_nested():
        sheet.refuse(values.is_not_null(), column, "is not a single id")
    if values.dtype.is_float():
        inexact = values.fill_nan(None).abs().cast(pl.Float64) >= 2 ** _EXACT_BITS[type(values.dtype)]
        sheet.refuse(inexact, column, f"was stored as a float, which lost its last digits. {_ROUNDED}")
    if values.dtype.is_integer():
        return values.cast(pl.String)
    text = as_text(values)
    if text.str.starts_with('="').any():  # as exports guard an id against a spreadsheet
        text = text.str.replace(r'^="(.*)"$', "$1")
    # One pass finds the few spellings that need a closer look.
    odd = text.filter(text.str.contains(r"\.0+$|[eE]\+\d\d$|^\d{15}0+$"))
    if odd.is_empty():
        return text
    rounded = text.str.contains(r"^\d([.,]\d+)?[eE]\+\d\d$|^\d{17,}\.0+$")
    long = text.str.contains(r"^\d{16,}$")
    if long.sum() >= 10 and text.filter(long).str.contains(r"^\d{15}0+$").all():  # a spreadsheet keeps 15 digits
        rounded |= long & (text.filter(long).n_unique() >= 5)
    sheet.refuse(rounded, column, f"is an id that a spreadsheet has rounded. {_ROUNDED}")
    if (text.str.contains(r"^-?\d+(\.0+)?$") | text.is_in(MISSING)).all():
        return text.str.replace(r"\.0+$", "")
    return text


def item_ids(sheet: Sheet, column: str) -> pl.Series:
    """Also null for the words that programs write for a missing value."""
    text = ids(sheet, column)
    if sheet[column].dtype.is_integer() or not (missing := text.is_in(MISSING)).any():
        return text
    if not text.filter(~missing).str.contains(r"\d").all():
        missing &= ~text.is_in(_ALSO_NAMES)
    return pl.select(pl.when(~missing).then(text).alias(column)).to_series()
