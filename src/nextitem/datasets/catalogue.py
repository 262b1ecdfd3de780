"""The items that the files list, and all that they say about each."""

from dataclasses import replace

import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import some
from nextitem.datasets.agreement.leading_zeros import restored_in_events
from nextitem.datasets.items import merge_items
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.row_filters import blocked_items, without_items
from nextitem.datasets.side_files import read_images, read_items
from nextitem.datasets.tables import Tables

_FULL_SHARE = 0.75  # of the newest events, on items that a full catalogue must list
_NEWEST_SHARE = 0.1


def read_catalogue(source: Source, tables: Tables, own_log: bool) -> tuple[Tables, pl.DataFrame]:
    """Gives the tables without the blocked items' events, and the items table without what the events tell."""
    seen = tables.events["item"].unique(maintain_order=True)
    listed = read_items(source, seen)
    for piece in listed:
        events = restored_in_events(tables.events, piece["item"], source.settings.leading_zeros)
        if events is not tables.events:
            tables = replace(tables, events=events)
            seen = events["item"].unique(maintain_order=True)
        if len(piece) and len(seen) and not piece["item"].is_in(seen.implode()).any():
            message = "No id of the items file (%s) occurs in the events (%s)."
            notes.warning(message, some(piece["item"].head(3)), some(seen.head(3)))

    skipped = tables.impressions.select(item=pl.col("skipped").explode().drop_nulls().unique(maintain_order=True))
    items = merge_items([*tables.items, *listed, seen.to_frame(), skipped.cast(pl.String)])
    images = read_images(source, items["item"])
    if len(images):
        items = merge_items([images, items])
    if source.settings.block:
        blocked = blocked_items(source, items["item"])
        tables, items = without_items(source, tables, blocked), items.filter(~pl.col("item").is_in(blocked))
    if listed and own_log:
        source.applied.add("catalogue")
        tables.retired = _retired(tables.events, listed[0]["item"], source.settings.catalogue)
    return tables, items


def _retired(events: pl.DataFrame, listed: pl.Series, choice: str | None) -> list[str]:
    """The items of the events that the items file lacks, if that file is the shop's whole catalogue."""
    is_listed = events["item"].is_in(listed.implode())
    absent = events["item"].filter(~is_listed).unique().sort().to_list()
    if not absent or choice == "partial":
        return []
    clock = events["time"] if "time" in events else pl.int_range(len(events), eager=True)
    newest = clock.to_physical() >= clock.to_physical().quantile(1 - _NEWEST_SHARE, "lower")
    shares = is_listed.filter(newest), events["item"].filter(newest).unique().is_in(listed.implode())
    lacking = f"The items file lacks {len(absent):,} items of the events, such as {some(absent[:3])}"
    if choice == "full" or any(share.sum() >= _FULL_SHARE * len(share) for share in shares):
        notes.info("%s. They are learned from and never recommended. columns.catalogue=partial allows them.", lacking)
        return absent
    notes.info("%s. That is too many for a full catalogue, so they stay. columns.catalogue=full bars them.", lacking)
    return []
