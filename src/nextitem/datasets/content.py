"""What features are built from: the items and their triples, as far as given events tell of them."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from nextitem.datasets.event_items import with_event_values
from nextitem.datasets.parsing.sheet import FILE, ROW, Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.tables import (
    ATTRIBUTE,
    ENTITY_VECTORS,
    TAXONOMY,
    TRIPLES,
    VECTOR,
    Facts,
    Tables,
    category_entity,
)

# A dataset whose events describe its items keeps the parts apart, so that they can be joined again for fewer events.
ITEM_COLUMNS, _LISTED_ITEMS, _GIVEN_TRIPLES = "item_columns.parquet", "listed_items.parquet", "given_triples.parquet"


def write_table(frame: pl.DataFrame, path: Path) -> None:
    frame.write_parquet(path, compression="lz4", statistics=False)


def write_items(source: Source, tables: Tables, items: pl.DataFrame, triples: list[pl.DataFrame], folder: Path) -> None:
    given = pl.concat([pl.LazyFrame(schema=TRIPLES), *(piece.lazy().select(*TRIPLES) for piece in triples)])
    if tables.item_columns is not None:
        write_table(items, folder / _LISTED_ITEMS)
        write_table(tables.item_columns.frame.drop(ROW, FILE), folder / ITEM_COLUMNS)
        given.sink_parquet(folder / _GIVEN_TRIPLES, statistics=False)
        items = with_event_values(items, tables.events, tables.item_columns, source.settings, source.unreadable_values)
    _write_content(items, given, folder)


def _write_content(items: pl.DataFrame, given_triples: pl.LazyFrame, folder: Path) -> None:
    write_table(items, folder / "items.parquet")
    pl.concat([given_triples, *_attribute_triples(items)]).sink_parquet(folder / "triples.parquet", statistics=False)


def write_content_known_from(tables: Path, rows: np.ndarray | None, out: Path) -> None:
    """`rows` are those of the events table that may be learned from, or None if no event describes an item.

    A brand that only a held-out purchase names would otherwise mark its item as one that is going to be bought.
    """
    out.mkdir()
    if (tables / ENTITY_VECTORS).exists():
        shutil.copyfile(tables / ENTITY_VECTORS, out / ENTITY_VECTORS)
    if rows is None:
        for name in "items.parquet", "triples.parquet":
            shutil.copyfile(tables / name, out / name)
        return
    facts = Facts.load(tables)
    is_known = np.zeros(facts.events, bool)
    is_known[rows] = True
    events = pl.scan_parquet(tables / "events.parquet", glob=False).select(pl.col("^(item|time)$"))
    compact = events.cast({"item": pl.Categorical}).collect(engine="streaming")
    known = pl.read_parquet(tables / ITEM_COLUMNS, glob=False).select(pl.when(pl.Series(is_known)).then(pl.all()))
    columns = Sheet.of(known, lambda row: f"Event {row + 1}")
    listed = pl.read_parquet(tables / _LISTED_ITEMS, glob=False)
    settings = ColumnSettings.parse("columns", facts.reading)
    items = with_event_values(listed, compact, columns, settings, {})
    items = items.sort("item")  # the order in which they first occur would follow the held-out rows too
    _write_content(items, pl.scan_parquet(tables / _GIVEN_TRIPLES, glob=False), out)


def read_catalogue_of(content: Path, tables: Path) -> pl.DataFrame:
    """Each item with its latest title, which is for display alone, and whether the content tells anything of it."""
    descriptions = cs.by_name("text", "image") | cs.starts_with(VECTOR)
    stored = pl.scan_parquet(content / "items.parquet", glob=False)
    items = stored.select("item", is_described=pl.any_horizontal(descriptions.is_not_null())).collect()
    bare = items.filter(~pl.col("is_described"))["item"].implode()
    # Attributes are triples too, so their columns need not be read.
    triples = pl.scan_parquet(content / "triples.parquet", glob=False)
    ends = [triples.filter(f"{end}_is_item", pl.col(end).is_in(bare)).select(item=end) for end in ("head", "tail")]
    linked = pl.concat(ends).unique().collect()["item"].implode()
    items = items.with_columns(pl.col("is_described") | pl.col("item").is_in(linked))
    titles = pl.read_parquet(tables / "items.parquet", columns=["item", "title"], glob=False)
    return items.join(titles, "item", maintain_order="left")


def _attribute_triples(items: pl.DataFrame) -> list[pl.LazyFrame]:
    """(item, brand, `brand:acme`) for each attribute value, and the same for the item's place in the taxonomy."""
    tails = [
        (relation, pl.col(name).list.eval(pl.lit(f"{relation}:") + pl.element().filter(pl.element() != "")))
        for name in items.columns
        if (relation := name.removeprefix(ATTRIBUTE)) != name
    ]
    path = pl.when(pl.col("taxonomy").list.len() > 0).then("taxonomy")
    tails.append((TAXONOMY, pl.concat_list(category_entity(path))))
    return [
        items.lazy()
        .select(head="item", relation=pl.lit(relation), tail=lists, head_is_item=True, tail_is_item=False)
        .explode("tail")
        .drop_nulls("tail")
        for relation, lists in tails
    ]
