"""Tables with a row for each session or order, and a list of its events in one cell."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from nextitem.datasets.parsing.headers import EVENT_ROLES, candidates
from nextitem.datasets.parsing.lists import as_lists
from nextitem.datasets.parsing.sheet import Sheet


def one_row_per_event(sheet: Sheet, named: Mapping[str, str]) -> Sheet:
    """Gives the same sheet if it has a row for each event already."""

    def item_columns(columns: list[str]) -> list[str]:
        return candidates(columns, EVENT_ROLES["item"], named.get("item"))

    for name in sheet.columns:
        kind = sheet[name].dtype
        if isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
            fields = [field.name for field in kind.inner.fields]
            if item_columns(fields) and set(item_columns(sheet.columns)) <= {name}:
                return _from_records(sheet, name, fields)
    found = item_columns(sheet.columns)
    if len(found) != 1 or as_lists(sheet[found[0]].head(100)) is None or (items := as_lists(sheet[found[0]])) is None:
        return sheet
    # Other lists of the same lengths, such as times, run beside the items.
    lists = (as_lists(sheet[name]) for name in sheet.columns)
    parallel = [each for each in lists if each is not None and each.list.len().equals(items.list.len())]
    frame = sheet.frame.with_columns(parallel).explode([each.name for each in parallel], empty_as_null=True)
    return replace(sheet, frame=frame)


def _from_records(sheet: Sheet, column: str, fields: list[str]) -> Sheet:
    frame = sheet.frame.drop(name for name in fields if name in sheet.columns and name != column)
    frame = frame.explode(column, empty_as_null=True).unnest(column)
    # In an event's own record, `type` is the type of the event. Elsewhere it may be the product's.
    if "type" in fields and not candidates(frame.columns, EVENT_ROLES["action"], None):
        frame = frame.with_columns(event_type="type")
    return replace(sheet, frame=frame)
