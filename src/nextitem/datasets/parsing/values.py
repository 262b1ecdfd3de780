"""Text and numbers."""

import polars as pl

from nextitem.datasets.parsing.sheet import Sheet

MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N", "<NA>"]
MISSING += ["(null)", "(not set)", "undefined"]  # from web analytics
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]  # a spreadsheet's failed formulas

_DECORATION = r"[\s\p{Sc}'\u2019]"
_NUMBER = {
    ".": r"^[-+]?(\d{1,3}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d{1,3}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$",
}


def as_text(values: pl.Series) -> pl.Series:
    """Whole numbers that were stored as floats, as pandas does beside a missing value, lose their `.0`."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
        if (values == values.round()).all() and (values.abs() < 2**63).all():
            values = values.cast(pl.Int64)
    if isinstance(values.dtype, pl.List):
        return values.cast(pl.List(pl.String)).list.join("|")
    if values.dtype == pl.Binary:
        return _from_bytes(values)
    return values.cast(pl.String)


def _from_bytes(values: pl.Series) -> pl.Series:
    """Old writers store text as bytes, and Parquet stores a UUID as 16 of them."""
    try:
        return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        return values.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def without_missing(text: pl.Series) -> pl.Series:
    """Null in place of the words that programs write for a missing value."""
    return pl.select(pl.when(~text.is_in(MISSING)).then(text).alias(text.name)).to_series()


def normalised(text: pl.Series) -> pl.Series:
    """Full-width forms and special spaces as their plain twins. ASCII, the usual case, skips the slow step."""
    return text if text.str.len_bytes().sum() == text.str.len_chars().sum() else text.str.normalize("NFKC")


def bare_numbers(text: pl.Series) -> pl.Series:
    return normalised(without_missing(text)).str.replace_all(_DECORATION, "").str.replace("\u2212", "-", literal=True)


def are_numbers(text: pl.Series) -> pl.Series:
    return bare_numbers(text).str.contains("|".join(_NUMBER.values())) & text.str.contains(r"\d")


def numbers(sheet: Sheet, column: str, decimal: str | None) -> pl.Series:
    """Floats, with either decimal mark, and with or without thousands marks or a currency sign. Blanks stay null."""
    values = sheet[column]
    if values.dtype.is_numeric():
        return values.cast(pl.Float64).fill_nan(None)
    values = as_text(values)
    if decimal != "," and (direct := values.cast(pl.Float64, strict=False)).is_finite().sum() == values.count():
        return direct
    text = bare_numbers(values)
    fits = {mark: text.str.contains(pattern) for mark, pattern in _NUMBER.items()}
    if decimal is None:
        if fits["."].all() and fits[","].all():
            complaint = "may have a decimal comma or a thousands mark. Set columns.decimal to ',' or '.'"
            sheet.refuse(text.str.contains(",", literal=True), column, complaint)
        decimal = "," if fits[","].sum() > fits["."].sum() else "."
    plain = text.str.replace_all("," if decimal == "." else ".", "", literal=True).str.replace(",", ".", literal=True)
    parsed = plain.cast(pl.Float64, strict=False)
    sheet.refuse(text.is_not_null() & ~(fits[decimal] & parsed.is_finite().fill_null(False)), column, "is not a number")
    return parsed
