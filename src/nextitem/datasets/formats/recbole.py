"""RecBole's atomic files: tab-separated, under headers of the form `name:type`."""

from dataclasses import replace

import polars as pl

from nextitem.base.errors import InputError, some
from nextitem.datasets.agreement import combine
from nextitem.datasets.event_items import tables_of
from nextitem.datasets.events import PARTS, EventRows, find_roles, read_events
from nextitem.datasets.formats import Format
from nextitem.datasets.items import text_columns
from nextitem.datasets.parsing.delimited import Delimited
from nextitem.datasets.parsing.headers import item_roles
from nextitem.datasets.parsing.limits import check_columns
from nextitem.datasets.parsing.lists import as_lists
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.user_file import tidy
from nextitem.datasets.side_files import describe_catalogue
from nextitem.datasets.tables import Tables


def read(source: Source) -> Tables:
    files = source.all("*.inter")
    parts = [PARTS.get(file.path.name.lower().partition(".inter")[0].rpartition(".")[2]) for file in files]
    if None in parts:
        rows, item_column = _interactions(source, source.one("*.inter"))
        tables = tables_of(source, combine(source, [(rows, files[0].name)]))
    else:
        tables, item_column = _given_split(source, files, parts)
    if file := source.optional("*.item"):
        sheet = _atomic(source, file)
        where = f"{file.name}, line 1"
        tables.items.append(describe_catalogue(source, sheet, item_roles(item_column), where, tables.events["item"]))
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


def _interactions(source: Source, file: TextFile, ordered: bool = False) -> tuple[EventRows, str]:
    """Also gives the name of the item column."""
    sheet = _atomic(source, file)
    where = f"{file.name}, line 1"
    roles = find_roles(sheet, file.settings, where, ordered)
    return read_events(source, sheet, roles, file.settings, where), roles["item"]


def _given_split(source: Source, files: list[TextFile], parts: list[int | None]) -> tuple[Tables, str]:
    """RecBole's benchmark files: name.train.inter, name.valid.inter and name.test.inter."""
    pieces = []
    for part, file in sorted(zip(parts, files, strict=True), key=lambda pair: pair[0] or 0):
        rows, item_column = _interactions(source, file, ordered=True)
        pieces.append(replace(rows, events=rows.events.with_columns(pl.lit(part, pl.Int8).alias("part"))))
    rows = EventRows.stack(pieces)
    prefix_column = f"{item_column}_list"
    if prefix_column not in rows.rest.columns:
        return replace(tables_of(source, rows), given_split=True), item_column
    source.unused_columns += [name for name in rows.rest.columns if name != prefix_column]
    return Tables(_from_prefixes(rows.table, rows.rest[prefix_column]), given_split=True), item_column


def _from_prefixes(cases: pl.DataFrame, prefixes: pl.Series) -> pl.DataFrame:
    """Each row is a case with its whole history. One whose history is the end of a sequence continues that sequence."""
    owner_column = "session" if "session" in cases.columns else "user"
    latest: dict[str, tuple[str, list[str]]] = {}
    events = []
    rows = cases.select(owner_column, "item", "part").rows()
    for number, ((owner, item, part), prefix) in enumerate(zip(rows, prefixes.fill_null([]).to_list(), strict=True)):
        session, history = latest.get(owner, ("", []))
        if not prefix or history[-len(prefix) :] != prefix:
            session, history = latest[owner] = f"{owner}:{number}", prefix
            events += [(session, owner, earlier, part, False) for earlier in prefix]
        history.append(item)
        events.append((session, owner, item, part, True))
    schema = {"session": pl.String, "user": pl.String, "item": pl.String, "part": pl.Int8, "is_target": pl.Boolean}
    frame = pl.DataFrame(events, schema, orient="row").with_columns(position=pl.int_range(pl.len()))
    return frame if owner_column == "user" else frame.drop("user")


def _atomic(source: Source, file: TextFile, *required: str) -> Sheet:
    source.applied.add("encoding")
    header = next(file.lines(), "").strip().split("\t")
    check_columns(len(header), f"{file.name}, line 1")
    names = {field: field.partition(":")[0] for field in header}
    if not all(":" in field for field in header) or len(set(names.values())) < len(header):
        raise InputError(f"{file.name}, line 1: the header must be different name:type fields, separated by tabs.")
    if absent := [name for name in required if name not in names.values()]:
        raise InputError(f"{file.name}, line 1: there is no column {some(absent)}.")
    sheet = tidy(source, file, Delimited(file, header, "\t", skip_lines=1).read())
    sheet = replace(sheet, frame=sheet.frame.rename(names))
    texts = text_columns(sheet.columns, source.settings)
    for field, name in names.items():
        if field.endswith("_seq") and name not in texts and as_lists(sheet[name]) is None:
            tokens = sheet[name].str.replace_all(" +", "|")
            sheet = sheet.with_columns(tokens.str.split("|") if name.endswith("_list") else tokens)
    for name in required:
        sheet.required(name)
    return sheet


FORMAT = Format(
    read,
    required=("*.inter",),
    optional=("*.item", "*.kg", "*.link"),
    own_log=True,
    sessionize={"negative_actions": "auto"},
)
