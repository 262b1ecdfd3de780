"""A model's tables, with newer files added."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from nextitem.base.errors import InputError
from nextitem.datasets.content import write_items, write_table
from nextitem.datasets.event_files import may_be_data
from nextitem.datasets.event_items import with_event_values
from nextitem.datasets.items import merge_items
from nextitem.datasets.parsing.source import Source, matches
from nextitem.datasets.row_filters import blocked_items
from nextitem.datasets.side_files import SIDE_FILES, read_images, read_items, read_triples
from nextitem.datasets.tables import TRIPLES, Facts, Tables
from nextitem.prepare.more_events import add_events
from nextitem.prepare.more_items import add_items, given_triples, still_retired
from nextitem.prepare.newer import quiet, read_tables


class Added(NamedTuple):
    events: pl.DataFrame  # all of them
    saved_events: int  # those that were there before come first
    repeated_events: int  # in the files, and there already
    items: pl.DataFrame
    saved_items: pl.DataFrame
    is_changed: bool

    @property
    def new_items(self) -> pl.Series:
        return self.items["item"].slice(len(self.saved_items))

    def with_new(self, column: str) -> pl.Series:
        """The items that have a new value in this column."""
        described = self.items.select("item", column).drop_nulls()
        return described.join(self.saved_items, ["item", column], "anti", maintain_order="left")["item"]


def add_files(folder: Path, source: Source, format_name: str) -> Added:
    """Rewrite the tables in a folder. The files may hold events, items, triples and pictures, or only some of these."""
    saved_events, saved_items, triples = (
        pl.read_parquet(folder / f"{name}.parquet", glob=False) for name in ("events", "items", "triples")
    )
    saved_events = saved_events.drop("part", strict=False).with_columns(pl.col(pl.Categorical).cast(pl.String))
    names = [file.name for file in source.names if may_be_data(file.name)]
    has_events = not names or not all(matches(name, SIDE_FILES) for name in names)
    tables = read_tables(source, format_name) if has_events else Tables(saved_events.clear())
    arrived = tables.events.with_columns(pl.col(pl.Categorical).cast(pl.String))
    events = add_events(saved_events, arrived, source.settings, source.path)

    seen = events["item"].slice(len(saved_events)).unique(maintain_order=True)
    listed, in_file = _listed(source, tables, pl.concat([saved_items["item"], seen]))
    if arrived.is_empty() and listed is None and not source.all(*SIDE_FILES):
        dropped = f" Rows dropped: {dict(source.dropped)}." if source.dropped else ""
        raise InputError(f"{source.path} holds no events.{dropped}")
    items = add_items(saved_items, listed, _from_events(source, tables, seen, saved_items))

    saved_triples = given_triples(triples, saved_items)
    more = [piece.select(*TRIPLES) for piece in (*tables.triples, *read_triples(source, items["item"]))]
    more = [piece.cast(TRIPLES).join(saved_triples, list(TRIPLES), "anti", maintain_order="left") for piece in more]
    facts = Facts.load(folder)
    retired = still_retired(facts.retired, saved_items["item"], in_file, source.settings.catalogue)

    is_described_anew = any(map(len, more)) or not items.equals(saved_items)
    if is_described_anew:
        write_items(source, Tables(events), items, [saved_triples, *more], folder)
    if len(events) > len(saved_events):
        write_table(events, folder / "events.parquet")
    replace(facts, events=len(events), retired=retired).save(folder)
    is_changed = is_described_anew or len(events) > len(saved_events) or retired != facts.retired
    repeated = len(saved_events) + len(arrived) - len(events)
    return Added(events, len(saved_events), repeated, items, saved_items, is_changed)


def _from_events(source: Source, tables: Tables, seen: pl.Series, saved: pl.DataFrame) -> pl.DataFrame:
    """The items of the new events, with what the events' own columns tell of those that have gaps."""
    items = merge_items([seen.to_frame()])
    complete = saved.select(column for column in saved if column.count()).drop_nulls()["item"]
    ids = tables.events["item"].cast(pl.String)
    tables = tables.with_rows(ids.is_in(seen.implode()) & ~ids.is_in(complete.implode()))
    if tables.item_columns is None or tables.events.is_empty():
        return items
    return with_event_values(items, tables.events, tables.item_columns, source.settings, {})


def _listed(source: Source, tables: Tables, known: pl.Series) -> tuple[pl.DataFrame | None, pl.Series | None]:
    """All that the files say of items apart from the events, and the ids of the items file."""
    own = read_items(source, known)
    pieces = [*tables.items, *own]
    images = read_images(source, pl.concat([known, *(piece["item"] for piece in pieces)]))
    pieces = [images, *pieces] if len(images) else pieces
    if not pieces:
        return None, None
    listed = merge_items(pieces)
    with quiet(logging.ERROR):
        listed = listed.filter(~pl.col("item").is_in(blocked_items(source, listed["item"])))
    return listed, own[0]["item"] if own else None
