"""What newer files tell of the items, added to a model's catalogue."""

import numpy as np
import polars as pl

from nextitem.datasets.items import fill_gaps, merge_items
from nextitem.datasets.tables import ATTRIBUTE, TAXONOMY

_BIN = r"^(-?[\d.e+-]+) to (-?[\d.e+-]+)$"  # ingest turns prices into labels such as `9.99 to 14.5`
_FEW_AMOUNTS = 20  # with no more, a bin holds little besides its lower edge
_FULL_SHARE = 0.75  # of the items on sale, which a file must list to stand for the whole catalogue


def add_items(old: pl.DataFrame, listed: pl.DataFrame | None, from_events: pl.DataFrame) -> pl.DataFrame:
    """An items file replaces the values that it has. The events' own columns only fill gaps.

    Columns that the fit did not have are left out, since the model has learned nothing about them.
    """

    def like_old(piece: pl.DataFrame) -> pl.DataFrame:
        piece = piece.select(name for name in piece.columns if name in old)
        return merge_items([piece.with_columns(_in_old_bins(old, piece, name) for name in piece.columns)])

    pieces = [like_old(piece) for piece in (listed, from_events) if piece is not None]
    items = pl.concat([piece["item"] for piece in (old, *pieces)]).unique(maintain_order=True).to_frame()
    for piece in [*pieces[:-1], old, pieces[-1]]:
        items = fill_gaps(items, piece)
    return items.select(old.columns)


def _in_old_bins(old: pl.DataFrame, piece: pl.DataFrame, name: str) -> pl.Series:
    """A file's bins follow its own amounts, so each gives way to the old bin that holds its middle."""
    values = piece[name]
    if not name.startswith(ATTRIBUTE):
        return values
    known, own = _bins(old[name]), _bins(values)
    if known is None or own is None:
        return values
    amounts = own["low"] if values.count() <= _FEW_AMOUNTS else (own["low"] + own["high"]) / 2
    places = (np.searchsorted(known["low"], amounts, "right") - 1).clip(0)
    if len(own) == len(known) and values.count() >= _FULL_SHARE * old[name].count():
        places = np.arange(len(own))  # the whole catalogue, whose bins have only moved a little
    return values.list.eval(pl.element().replace(dict(zip(own["label"], known["label"].gather(places), strict=True))))


def _bins(values: pl.Series) -> pl.DataFrame | None:
    """Each label with its edges, ascending. None if these are no bins."""
    labels = values.explode().drop_nulls().unique().to_frame("label")
    edges = {name: pl.col("label").str.extract(_BIN, place) for place, name in enumerate(("low", "high"), 1)}
    bins = labels.with_columns(**{name: edge.cast(pl.Float64, strict=False) for name, edge in edges.items()})
    return bins.sort("low") if len(bins) and len(bins.drop_nulls()) == len(bins) else None


def given_triples(triples: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """The triples table without those that were made from these items' attributes and categories."""
    relations = [TAXONOMY, *(name.removeprefix(ATTRIBUTE) for name in items.columns if name.startswith(ATTRIBUTE))]
    is_made = pl.col("relation").is_in(relations) & pl.col("tail").str.starts_with(pl.col("relation") + ":")
    return triples.filter(~is_made)


def still_retired(retired: list[str], old: pl.Series, listed: pl.Series | None, choice: str | None) -> list[str]:
    """The items that have left the catalogue. `old` has all that the model knew, and `choice` is columns.catalogue.

    A file with a few new items retires nothing, whatever the setting says.
    """
    if listed is None:
        return retired
    is_listed = old.is_in(listed.implode())
    is_retired = old.is_in(retired)
    on_sale = is_listed.filter(~is_retired)
    if choice == "partial" or on_sale.sum() < _FULL_SHARE * len(on_sale):
        return sorted(old.filter(is_retired & ~is_listed))
    return sorted(old.filter(~is_listed))
