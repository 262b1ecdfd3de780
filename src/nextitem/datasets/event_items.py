"""Columns of the events that describe the item."""

from dataclasses import replace

import polars as pl

from nextitem.datasets.events import EventRows
from nextitem.datasets.items import USUAL_COLUMNS, describe_items, fill_gaps, merge_items, named_columns, title_column
from nextitem.datasets.parsing.headers import plain
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.tables import Tables


def tables_of(source: Source, rows: EventRows) -> Tables:
    columns = rows.rest.columns
    title = title_column([name for name in columns if plain(name) != "name"], source.settings)
    asked = named_columns(source, columns)
    described = [name for name in columns if plain(name) in USUAL_COLUMNS or name in asked or name == title]
    source.unused_columns += [name for name in columns if name not in described]
    return Tables(rows.table, item_columns=rows.rest.select(described) if described else None)


def with_event_values(
    items: pl.DataFrame, events: pl.DataFrame, columns: Sheet, settings: ColumnSettings, unreadable: dict[str, int]
) -> pl.DataFrame:
    """Fill the gaps of the items table from the `columns` beside the events.

    An item takes its earliest value in each column, and its latest name as its title.
    """
    title = title_column(columns.columns, settings)
    rows = events.select("item", when="time" if "time" in events else pl.lit(0)).with_row_index("row")

    def describe(column: str, place: pl.Expr) -> pl.DataFrame:
        usable = columns[column].is_not_null()
        chosen = rows.lazy().filter(usable).group_by("item").agg(pl.col("row").get(place)).collect()
        chosen = chosen.cast({"item": pl.String}).sort("item")
        values = columns.select([column]).frame[chosen["row"]]
        sheet = replace(columns, frame=values.cast({pl.Categorical: pl.String}))
        return describe_items(chosen["item"], sheet, title, settings, unreadable)

    pieces = [describe(column, pl.col("when").arg_min()).drop("title", strict=False) for column in columns.columns]
    if title:
        pieces.append(describe(title, pl.len() - 1 - pl.col("when").reverse().arg_max()).select("item", "title"))
    return fill_gaps(items, merge_items(pieces))
