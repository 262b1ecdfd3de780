"""The ingest stage."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from nextitem.core.console import notes
from nextitem.core.errors import InputError, some
from nextitem.core.storage import staged_folder
from nextitem.datasets.formats import find_format
from nextitem.datasets.items import merge_items
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.side_files import SIDE_FILES, read_images, read_items, read_triples
from nextitem.datasets.tables import ATTRIBUTE, SYNTHETIC_MARK, TAXONOMY, TRIPLES, Facts, category_entity


def ingest(path: Path, format_name: str, settings: ColumnSettings, out: Path) -> None:
    layout, source = find_format(format_name), Source(path, settings)
    with staged_folder(out) as draft, TemporaryDirectory(dir=draft.parent) as scratch:
        source.unpack((*layout.files, *SIDE_FILES, SYNTHETIC_MARK), Path(scratch))
        layout.require_files(source)
        tables = layout.read(source)
        if tables.events.is_empty():
            raise InputError(f"{path} holds no events.")
        seen = tables.events["item"].unique(maintain_order=True)
        skipped = tables.impressions.select(item=pl.col("skipped").explode().drop_nulls().unique(maintain_order=True))
        items = merge_items([*tables.items, *read_items(source, seen), seen.to_frame(), skipped.cast(pl.String)])
        images = read_images(source, items["item"])
        items = merge_items([images, items]) if len(images) else items
        triples = [*tables.triples, *read_triples(source, items["item"])]

        tables.events.write_parquet(draft / "events.parquet", compression="lz4", statistics=False)
        items.write_parquet(draft / "items.parquet", compression="lz4", statistics=False)
        tables.impressions.write_parquet(draft / "impressions.parquet", compression="lz4", statistics=False)
        pieces = [pl.LazyFrame(schema=TRIPLES), *(piece.lazy().select(*TRIPLES) for piece in triples)]
        pl.concat([*pieces, *_attribute_triples(items)]).sink_parquet(draft / "triples.parquet", statistics=False)
        if tables.vectors is not None:
            tables.vectors.write_parquet(draft / "vectors.parquet")
        beside = [file.with_name(SYNTHETIC_MARK) for file in source.named_directly]
        facts = Facts(
            events=len(tables.events),
            rows_read=source.rows_read,
            dropped=dict(source.dropped),
            unused_columns=list(dict.fromkeys(source.unused_columns)),
            synthetic=bool(source.all(SYNTHETIC_MARK)) or any(mark.exists() for mark in beside),
            reading=settings.model_dump(mode="json", exclude_defaults=True),
            sessionize=layout.sessionize,
            split=layout.split,
        )
        facts.save(draft)
    _announce(facts)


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


def _announce(facts: Facts) -> None:
    read = ", ".join(f"{name} {rows:,}" for name, rows in facts.rows_read.items())
    notes.info("Read %s%s events. Rows: %s.", f"{facts.events:,}", " synthetic" * facts.synthetic, read)
    for reason, rows in facts.dropped.items():
        notes.info("Dropped %s rows: %s.", f"{rows:,}", reason)
    if facts.unused_columns:
        notes.info("Unused columns: %s.", some(facts.unused_columns, 50))
