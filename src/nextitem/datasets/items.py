"""Pieces of the items table: from columns of text, and merged into one."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextitem.datasets.parsing.headers import candidates, plain
from nextitem.datasets.parsing.limits import TAXONOMY_LEVELS
from nextitem.datasets.parsing.lists import as_lists
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.values import are_numbers, as_text, normalised, numbers, without_missing
from nextitem.datasets.parsing.vectors import holds_vectors, read_vector_column
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.tables import ATTRIBUTE, ITEMS, VECTOR

TITLES = ("title", "name", "movietitle", "productname", "itemname", "producttitle")
_TITLE_TIERS = (
    " ".join(TITLES),
    "itemtitle booktitle songname songtitle trackname articlename articletitle prodname appname displayname headline",
    "description productdescription itemdescription",
)
_TEXTS = {*" ".join(_TITLE_TIERS).split(), "plot", "abstract", "summary", "overview", "text"}
TAXONOMIES = ("taxonomy", "categorypath", "categorycode", "category", "categories")
PRICES = ("price", "unitprice", "itemprice")
# Any other column of the events may describe the event or the user, so it is an attribute only on request.
USUAL_COLUMNS = {*TAXONOMIES, *PRICES, *TITLES, "categoryid", "brand", "genre", "genres", "artist"} - {"name"}
_BINS = 10


def several(text: pl.Expr, separator: str = "|") -> pl.Expr:
    """The values between the separators, trimmed, without the empty ones."""
    trimmed = text.str.split(separator).list.eval(pl.element().str.strip_chars())
    return trimmed.list.filter(pl.element() != "")


def single(text: pl.Expr) -> pl.Expr:
    return pl.when(text.is_not_null()).then(pl.concat_list(text))


def attributes(**columns: pl.Expr) -> list[pl.Expr]:
    return [column.alias(ATTRIBUTE + name) for name, column in columns.items()]


def title_column(columns: Sequence[str], settings: ColumnSettings) -> str | None:
    return next(iter(candidates(columns, _TITLE_TIERS, settings.title)), None)


def text_columns(columns: Sequence[str], settings: ColumnSettings) -> list[str]:
    labels = {plain(name) for name in (*settings.attributes, settings.taxonomy) if name}
    texts = (_TEXTS - labels) | {plain(name) for name in (*settings.text, settings.title) if name}
    return [name for name in columns if plain(name) in texts]


def named_columns(source: Source, columns: Sequence[str]) -> list[str]:
    """Those of these columns that the settings say describe the item."""
    found = []
    for setting in "title", "taxonomy", "text", "attributes":
        value = getattr(source.settings, setting) or ()
        for name in [value] if isinstance(value, str) else value:
            matched = candidates(columns, (), name)
            found += matched
            if matched or name == "none":
                source.applied.add(setting if isinstance(value, str) else f"{setting}.{name}")
    return found


def describe_items(
    items: pl.Series, sheet: Sheet, title: str | None, settings: ColumnSettings, unreadable: dict[str, int]
) -> pl.DataFrame:
    """A piece of the items table from columns that the user named. Each is text, taxonomy, vector or attribute.

    `unreadable` is given each column's number of values that could not be read.
    """
    vectors = [name for name in sheet.columns if holds_vectors(sheet[name])]
    columns = [name for name in sheet.columns if name not in vectors]
    texts = {name: _prose(sheet[name]) for name in text_columns(columns, settings)}
    lists = {name: found for name in columns if name not in texts and (found := as_lists(sheet[name])) is not None}
    labels = pl.DataFrame([_label(as_text(lists.get(name, sheet[name]))) for name in columns if name not in texts])
    taxonomy = _taxonomy_column(labels, settings)
    described: dict[str, pl.Expr | pl.Series] = {VECTOR + name: read_vector_column(sheet, name) for name in vectors}
    if texts:
        described["text"] = pl.concat_str(texts.values(), separator=". ", ignore_nulls=True).replace("", None)
    if title in texts:
        described["title"] = texts[title]
    for label in labels:
        name = label.name
        key = ATTRIBUTE + "_".join(name.casefold().split())
        values = label.to_frame("label").select(several(pl.col("label"))).to_series()
        if name == taxonomy:
            is_path = name in lists and _is_path(values)
            described["taxonomy"] = path = values if is_path else _first_path(label, values)
            too_deep = path.list.len() > TAXONOMY_LEVELS
            sheet.refuse(too_deep, name, f"has more levels than the limit of {TAXONOMY_LEVELS}")
            if not is_path and (values.list.len() > 1).any():
                described[key] = values
        elif name not in lists and _is_amount(label):
            amounts = _amounts(sheet, label, settings)
            described[key] = single(pl.lit(_binned(amounts)))
            if missed := label.count() - amounts.count():
                unreadable[name] = unreadable.get(name, 0) + missed
        else:
            described[key] = values
    return items.to_frame("item").with_columns(**described)


def _prose(values: pl.Series) -> pl.Series:
    """A text in several paragraphs may come as a list. A title in brackets, such as [REC], is no list."""
    is_list = values.dtype != pl.String or values.str.contains(r"""^\[(['"].*)?\]$""").sum() * 2 > values.count()
    paragraphs = as_lists(values) if is_list else None
    text = as_text(values) if paragraphs is None else paragraphs.list.join(" ").replace("", None)
    return text.str.replace_all("\u00a0", " ", literal=True)


def _is_path(lists: pl.Series) -> bool:
    """In paths, the roots stand first and nowhere else. In lists of tags, most tags stand first at some time."""
    roots = lists.list.first().drop_nulls()
    if roots.str.contains(">", literal=True).any():
        return False
    below = lists.list.slice(1).explode().drop_nulls()
    return roots.unique().is_in(below.implode()).sum() * 3 < roots.n_unique()


def _first_path(label: pl.Series, values: pl.Series) -> pl.Series:
    dotted = plain(label.name) == "categorycode" or label.str.contains(r"^[\pL_]\w*(\.[\pL_]\w*)*$").all()
    separator = "." if dotted and not label.str.contains(">").any() else ">"
    return values.list.first().to_frame("path").select(several(pl.col("path"), separator)).to_series()


def _amounts(sheet: Sheet, label: pl.Series, settings: ColumnSettings) -> pl.Series:
    """A range or a word among prices counts as missing."""
    if sheet[label.name].dtype == pl.String:
        sheet = sheet.with_columns(pl.when(are_numbers(label)).then(label.name))
    return numbers(sheet, label.name, settings.decimal)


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
    if plain(text.name) in PRICES:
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
    """One row for each item. Of rows that disagree, attributes keep all values, titles the last, others the first."""
    merged, *others = map(_one_row_each, pieces)
    for piece in others:
        if piece.shape == (0, 1):
            continue
        both = [name for name in piece.columns if name in merged.columns and name != "item"]
        merged = merged.join(piece, "item", "full", coalesce=True, suffix="\0", maintain_order="left_right")
        merged = merged.with_columns(_combined(name) for name in both).drop(f"{name}\0" for name in both)
    merged = merged.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in ITEMS.items() if name not in merged)
    return merged.select(*ITEMS, *sorted(name for name in merged.columns if name not in ITEMS))


def fill_gaps(items: pl.DataFrame, fallback: pl.DataFrame) -> pl.DataFrame:
    """The items, with the fallback's value wherever they have none of their own."""
    both = [name for name in fallback.columns if name in items.columns and name != "item"]
    joined = items.join(fallback, "item", "left", suffix="\0", maintain_order="left")
    filled = joined.with_columns(pl.coalesce(name, f"{name}\0") for name in both).drop(f"{name}\0" for name in both)
    return merge_items([filled])


def _one_row_each(piece: pl.DataFrame) -> pl.DataFrame:
    if piece["item"].n_unique() == len(piece):
        return piece
    return piece.group_by("item", maintain_order=True).agg(
        pl.col(name).explode().drop_nulls().unique(maintain_order=True)
        if name.startswith(ATTRIBUTE)
        else (pl.col(name).drop_nulls().last() if name == "title" else pl.col(name).drop_nulls().first())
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
