"""Columns of the events that describe the item."""

from dataclasses import replace

import polars as pl

from nextitem.datasets.events import EventRows
from nextitem.datasets.items import PRICES, TAXONOMIES, TITLES, describe_items, named_columns, title_column
from nextitem.datasets.parsing.headers import plain
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.tables import Tables

# Any other column may describe the event or the user, so it is an attribute only on request.
_USUAL = {*TAXONOMIES, *PRICES, *TITLES, "categoryid", "brand", "genre", "genres", "artist"} - {"name"}


def tables_of(source: Source, rows: EventRows) -> Tables:
    columns = rows.rest.columns
    title = title_column([name for name in columns if plain(name) != "name"], source.settings)
    asked = named_columns(source, columns)
    described = [name for name in columns if plain(name) in _USUAL or name in asked or name == title]
    source.unused_columns += [name for name in columns if name not in described]
    return Tables(rows.table, event_items=[_earliest(source, rows, name, title) for name in described])


def _earliest(source: Source, rows: EventRows, column: str, title: str | None) -> pl.DataFrame:
    """Each item's earliest value in the column: a later one, such as a sale price, may tell of the test period."""
    events = rows.table.select("item", when="time" if "time" in rows.events.columns else pl.lit(0)).with_row_index(
        "row"
    )
    events = events.filter(rows.rest[column].is_not_null())
    earliest = events.group_by("item").agg(pl.col("row").get(pl.col("when").arg_min())).sort("row")
    sheet = replace(rows.rest, frame=rows.rest.frame[earliest["row"]])
    return describe_items(source, earliest["item"], sheet, [column], title)
