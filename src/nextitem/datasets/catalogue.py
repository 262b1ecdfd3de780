"""The items table: all that the files say about each item."""

from dataclasses import replace

import polars as pl

from nextitem.core.console import notes
from nextitem.core.errors import some
from nextitem.datasets.agreement.leading_zeros import restored_in_events
from nextitem.datasets.items import fill_gaps, merge_items
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.row_filters import blocked_items, without_items
from nextitem.datasets.side_files import read_images, read_items
from nextitem.datasets.tables import Tables


def read_catalogue(source: Source, tables: Tables) -> tuple[Tables, pl.DataFrame]:
    """Gives the tables without the blocked items' events, and the items table."""
    seen = tables.events["item"].unique(maintain_order=True)
    listed = read_items(source, seen)
    for piece in listed:
        choice = source.settings.leading_zeros
        events, *event_items = (
            restored_in_events(frame, piece["item"], choice) for frame in (tables.events, *tables.event_items)
        )
        if events is not tables.events:
            tables = replace(tables, events=events, event_items=event_items)
            seen = events["item"].unique(maintain_order=True)
        if len(piece) and len(seen) and not piece["item"].is_in(seen.implode()).any():
            message = "No id of the items file (%s) occurs in the events (%s)."
            notes.warning(message, some(piece["item"].head(3)), some(seen.head(3)))

    skipped = tables.impressions.select(item=pl.col("skipped").explode().drop_nulls().unique(maintain_order=True))
    items = merge_items([*tables.items, *listed, seen.to_frame(), skipped.cast(pl.String)])
    if tables.event_items:
        items = fill_gaps(items, merge_items(tables.event_items))
    images = read_images(source, items["item"])
    if len(images):
        items = merge_items([images, items])
    if source.settings.block:
        blocked = blocked_items(source, items["item"])
        return without_items(source, tables, blocked), items.filter(~pl.col("item").is_in(blocked))
    return tables, items
