"""The ingest stage."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.base.storage import staged_folder
from nextitem.datasets.catalogue import read_catalogue
from nextitem.datasets.content import write_items, write_table
from nextitem.datasets.event_files import may_be_data
from nextitem.datasets.formats import find_format
from nextitem.datasets.parsing.source import Source, matches
from nextitem.datasets.row_filters import within_period
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.side_files import SIDE_FILES, read_triples
from nextitem.datasets.tables import ENTITY_VECTORS, SYNTHETIC_MARK, Facts


def ingest(path: Path, format_name: str, settings: ColumnSettings, out: Path, items_file: Path | None = None) -> None:
    """`items_file` takes the place of any items table among the dataset's own files."""
    layout, source = find_format(format_name), Source(path, settings)
    with staged_folder(out) as draft, TemporaryDirectory(dir=draft.parent) as scratch:
        source.add_beside(SIDE_FILES)
        source.unpack((*layout.files, *SIDE_FILES, SYNTHETIC_MARK), Path(scratch))
        if items_file:
            source.use_as(items_file, "items")
        layout.require_files(source)
        tables = layout.read(source)
        # Readers of users' files have cut the period already, since they must before they look for far times.
        if "time" in tables.events and (settings.since or settings.until):
            tables = tables.with_rows(within_period(source, tables.events["time"]))
        tables, items = read_catalogue(source, tables, layout.own_log)
        if tables.events.is_empty():
            dropped = f" Rows dropped: {dict(source.dropped)}." if source.dropped else ""
            raise InputError(f"{path} holds no events.{dropped}")
        triples = [*tables.triples, *read_triples(source, items["item"])]
        _refuse_idle_settings(source, format_name)

        write_table(tables.events, draft / "events.parquet")
        write_table(tables.impressions, draft / "impressions.parquet")
        write_items(source, tables, items, triples, draft)
        if tables.vectors is not None:
            tables.vectors.write_parquet(draft / ENTITY_VECTORS)
        beside = [file.with_name(SYNTHETIC_MARK) for file in source.named_directly]
        is_given = tables.given_split or settings.split not in (None, "none")
        facts = Facts(
            events=len(tables.events),
            rows_read=source.rows_read,
            dropped=dict(source.dropped),
            unused_columns=list(dict.fromkeys(source.unused_columns)),
            synthetic=bool(source.all(SYNTHETIC_MARK)) or any(mark.exists() for mark in beside),
            reading=_reading(source),
            sessionize=layout.sessionize,
            split={"protocol": "given"} if is_given else layout.split,
            unreadable_values=dict(source.unreadable_values),
            own_log=layout.own_log,
            retired=tables.retired,
        )
        facts.save(draft)
    _announce(facts)
    unexpected = [name for name in source.names.values() if not matches(name, (*layout.files, *SIDE_FILES))]
    if others := [name for name in unexpected if may_be_data(name)]:
        notes.warning("Not read, because they are no part of the %s format: %s.", format_name, some(others))


def _reading(source: Source) -> dict[str, Any]:
    """The settings for later files. A day's dates may all be ambiguous, where those of the whole log were not."""
    orders = source.date_orders - {None}
    found = {"date_order": orders.pop()} if len(orders) == 1 else {}
    return found | source.settings.model_dump(mode="json", exclude_defaults=True)


def _refuse_idle_settings(source: Source, format_name: str) -> None:
    """A setting that no reader had a use for is a mistake, such as a misspelt column or the wrong format."""
    for key, value in source.settings.model_dump(exclude_defaults=True).items():
        names_several = key in ("keep", "drop", "per_file", "attributes", "text")
        for setting in [f"{key}.{name}" for name in value] if names_several else [key]:
            if setting not in source.applied:
                spare = f" Columns left over: {some(source.unused_columns, 30)}." if source.unused_columns else ""
                raise InputError(
                    f"columns.{setting} would have no effect: no file of this dataset, read in the {format_name} "
                    f"format, has what it applies to. Correct it or remove it.{spare}"
                )
    for setting in "keep", "drop":
        for name in getattr(source.settings, setting):
            if not source.dropped[f"columns.{setting}.{name}"]:
                notes.warning("columns.%s.%s leaves every row in.", setting, name)


def _announce(facts: Facts) -> None:
    read = ", ".join(f"{name} {rows:,}" for name, rows in facts.rows_read.items())
    notes.info("Read %s%s events. Rows: %s.", f"{facts.events:,}", " synthetic" * facts.synthetic, read)
    for reason, rows in facts.dropped.items():
        notes.info("Dropped %s rows: %s.", f"{rows:,}", reason)
    for column, count in facts.unreadable_values.items():
        notes.info("%s values of %s are no single number, and count as missing.", f"{count:,}", column)
    if facts.unused_columns:
        notes.info("Unused columns: %s.", some(facts.unused_columns, 50))
