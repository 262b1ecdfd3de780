"""RecBole's atomic files: tab-separated, under headers of the form `name:type`."""

from dataclasses import replace

import polars as pl

from nextitem.core.errors import InputError, some
from nextitem.datasets.events import find_roles, read_events
from nextitem.datasets.formats import Format
from nextitem.datasets.items import TEXTS, describe_items
from nextitem.datasets.parsing.delimited import Delimited
from nextitem.datasets.parsing.headers import plain
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.user_file import tidy
from nextitem.datasets.tables import Tables


def read(source: Source) -> Tables:
    file = source.one("*.inter")
    sheet = _atomic(source, file)
    roles = find_roles(sheet, source.settings, f"{file.name}, line 1")
    events, rest = read_events(source, sheet, roles)
    source.unused_columns += rest.columns
    tables = Tables(events)
    if items := source.optional("*.item"):
        sheet = _atomic(source, items, roles["item"])
        columns = [name for name in sheet.columns if name != roles["item"]]
        tables.items.append(describe_items(sheet[roles["item"]], sheet, columns, source.settings))
    if graph := source.optional("*.kg"):
        links = _atomic(source, source.one("*.link"), "item_id", "entity_id").frame.select("item_id", "entity_id")
        sheet = _atomic(source, graph, "head_id", "relation_id", "tail_id")
        triples = sheet.frame.select(head="head_id", relation="relation_id", tail="tail_id")
        for end in "head", "tail":
            linked = triples.join(links, left_on=end, right_on="entity_id", how="left", maintain_order="left_right")
            is_item = pl.col("item_id").is_not_null().alias(f"{end}_is_item")
            triples = linked.with_columns(pl.coalesce("item_id", end).alias(end), is_item).drop("item_id")
        tables.triples.append(triples)
    return tables


def _atomic(source: Source, file: TextFile, *required: str) -> Sheet:
    header = next(file.lines(), "").strip().split("\t")
    names = {field: field.partition(":")[0] for field in header}
    if not all(":" in field for field in header) or len(set(names.values())) < len(header):
        raise InputError(f"{file.name}, line 1: the header must be different name:type fields, separated by tabs.")
    if absent := [name for name in required if name not in names.values()]:
        raise InputError(f"{file.name}, line 1: there is no column {some(absent)}.")
    sheet = tidy(source, file, Delimited(file, header, "\t", skip_lines=1).read())
    lists = [field for field, name in names.items() if field.endswith("_seq") and plain(name) not in TEXTS]
    sheet = replace(sheet, frame=sheet.frame.with_columns(pl.col(lists).str.replace_all(" ", "|")).rename(names))
    for name in required:
        sheet.required(name)
    return sheet


FORMAT = Format(read, required=("*.inter",), optional=("*.item", "*.kg", "*.link"))
