"""Pieces of the items table: from columns of text, and merged into one."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextitem.datasets.parsing.headers import plain
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.values import are_numbers, as_text, normalised, numbers, without_missing
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.tables import ATTRIBUTE, ITEMS

TITLES = ("title", "name", "movietitle", "productname", "itemname", "producttitle")
TEXTS = (*TITLES, "plot", "description", "abstract", "summary", "overview", "text")
TAXONOMIES = ("taxonomy", "categorypath", "categorycode", "category", "categories")
PRICES = ("price", "unitprice", "itemprice")
_BINS = 10


def several(text: pl.Expr, separator: str = "|") -> pl.Expr:
    """The values between the separators, trimmed, without the empty ones."""
    trimmed = text.str.split(separator).list.eval(pl.element().str.strip_chars())
    return trimmed.list.filter(pl.element() != "")


def single(text: pl.Expr) -> pl.Expr:
    return pl.when(text.is_not_null()).then(pl.concat_list(text))


def attributes(**columns: pl.Expr) -> list[pl.Expr]:
    return [column.alias(ATTRIBUTE + name) for name, column in columns.items()]


def describe_items(items: pl.Series, sheet: Sheet, columns: Sequence[str], settings: ColumnSettings) -> pl.DataFrame:
    """A piece of the items table from columns that the user named. Each is text, the taxonomy, or an attribute."""
    frame = pl.DataFrame([as_text(sheet[name]).str.replace_all("\u00a0", " ", literal=True) for name in columns])
    texts = [name for name in columns if plain(name) in (*TEXTS, *map(plain, settings.text))]
    frame = frame.with_columns(_label(frame[name]) for name in columns if name not in texts)
    taxonomy = _taxonomy_column(frame.drop(texts), settings)
    described: dict[str, pl.Expr | pl.Series] = {}
    if texts:
        described["text"] = pl.concat_str(texts, separator=". ", ignore_nulls=True).replace("", None)
    for name in columns:
        key = ATTRIBUTE + "_".join(name.casefold().split())
        if name in texts:
            if plain(name) in TITLES:
                described.setdefault("title", pl.col(name))
        elif name == taxonomy:
            dotted = plain(name) == "categorycode" or frame[name].str.contains(r"^[\pL_]\w*(\.[\pL_]\w*)*$").all()
            separator = "." if dotted and not frame[name].str.contains(">").any() else ">"
            described["taxonomy"] = several(several(pl.col(name)).list.first(), separator)
            if frame[name].str.contains("|", literal=True).any():
                described[key] = several(pl.col(name))
        elif _is_amount(frame[name]):
            described[key] = single(pl.lit(_binned(numbers(sheet, name, settings.decimal))))
        else:
            described[key] = several(pl.col(name))
    return frame.select(**described).with_columns(item=items) if described else items.to_frame("item")


def _label(text: pl.Series) -> pl.Series:
    """One spelling for each value: no full-width forms, and 1995 for 1995.0."""
    return normalised(without_missing(text)).str.replace(r"^(-?\d+)\.0$", "$1")


def _taxonomy_column(frame: pl.DataFrame, settings: ColumnSettings) -> str | None:
    if settings.taxonomy:
        return next((name for name in frame.columns if plain(name) == plain(settings.taxonomy)), None)
    with_levels = [name for name in frame.columns if frame[name].str.contains(r"\w\s*>\s*\w").sum() * 2 > len(frame)]
    by_name = [name for usual in TAXONOMIES for name in frame.columns if plain(name) == usual]
    return next(iter([name for name in by_name if name in with_levels] + with_levels + by_name), None)


def _is_amount(text: pl.Series) -> bool:
    """Prices, and numbers with fractions. Whole numbers are as likely to be codes."""
    values = text.drop_nulls()
    if plain(text.name) in PRICES:  # a stray word among prices is then reported, with its line
        return are_numbers(values).sum() * 2 > len(values)
    return bool(are_numbers(values).all() and values.str.contains(r"\d[.,]\d*[1-9]").any())


def _binned(amounts: pl.Series) -> pl.Series:
    """Labels such as `9.99 to 14.5`, for bins with about as many items each."""
    present = amounts.drop_nulls().to_numpy()
    edges = np.unique(np.quantile(present, np.arange(_BINS) / _BINS, method="lower"))
    labels = [f"{low:.12g} to {high:.12g}" for low, high in zip(edges, [*edges[1:], present.max()], strict=True)]
    bins = pl.Series(np.searchsorted(edges, amounts.fill_null(edges[0]).to_numpy(), "right") - 1)
    return pl.select(pl.when(amounts.is_not_null()).then(pl.Series(labels).gather(bins))).to_series()


def merge_items(pieces: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One row for each item. Where rows disagree, attributes keep every value, and other columns the first."""
    merged = pl.DataFrame(schema={"item": pl.String})
    for piece in map(_one_row_each, pieces):
        both = [name for name in piece.columns if name in merged.columns and name != "item"]
        merged = merged.join(piece, "item", "full", coalesce=True, suffix="\0", maintain_order="left_right")
        merged = merged.with_columns(_combined(name) for name in both).drop(f"{name}\0" for name in both)
    merged = merged.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in ITEMS.items() if name not in merged)
    return merged.select(*ITEMS, *sorted(name for name in merged.columns if name not in ITEMS))


def _one_row_each(piece: pl.DataFrame) -> pl.DataFrame:
    if piece["item"].n_unique() == len(piece):
        return piece
    return piece.group_by("item", maintain_order=True).agg(
        pl.col(name).explode().drop_nulls().unique(maintain_order=True)
        if name.startswith(ATTRIBUTE)
        else pl.col(name).drop_nulls().first()
        for name in piece.columns
        if name != "item"
    )


def _combined(name: str) -> pl.Expr:
    first, second = pl.col(name), pl.col(f"{name}\0")
    if name.startswith(ATTRIBUTE):
        return pl.coalesce(pl.concat_list(first, second).list.unique(maintain_order=True), first, second)
    if name == "text":  # a plot beside the publisher's title adds to it
        joined = pl.when(second.str.contains(first, literal=True)).then(second).otherwise(first + ". " + second)
        return pl.coalesce(joined, first, second).alias(name)
    return pl.coalesce(first, second)
