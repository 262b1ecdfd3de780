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

_ROWS = 2**32  # more than a table can have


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
    # The row settles equal times, of which arg_min would take whichever a thread meets first.
    moment = pl.col("when").to_physical().cast(pl.Int128) * _ROWS + pl.col("row")

    def describe(column: str, choice: pl.Expr) -> pl.DataFrame:
        usable = columns[column].is_not_null()
        chosen = rows.lazy().filter(usable).group_by("item").agg(row=choice).collect()
        chosen = chosen.select(pl.col("item").cast(pl.String), (pl.col("row") % _ROWS).cast(pl.UInt32)).sort("item")
        values = columns.select([column]).frame[chosen["row"]]
        sheet = replace(columns, frame=values.cast({pl.Categorical: pl.String}))
        return describe_items(chosen["item"], sheet, title, settings, unreadable)

    pieces = [describe(column, moment.min()).drop("title", strict=False) for column in columns.columns]
    if title:
        pieces.append(describe(title, moment.max()).select("item", "title"))
    return fill_gaps(items, merge_items(pieces))
