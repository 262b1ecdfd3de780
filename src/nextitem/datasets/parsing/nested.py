"""Tables whose cells hold records, or whose rows hold a whole session or order."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from nextitem.datasets.parsing.headers import EVENT_ROLES, ITEM_LISTS, Role, candidates
from nextitem.datasets.parsing.limits import check_columns
from nextitem.datasets.parsing.lists import as_lists, as_records
from nextitem.datasets.parsing.sheet import Sheet


def flattened(sheet: Sheet, where: str) -> Sheet:
    """The fields of each record become columns, such as `product.id`."""
    frame = sheet.frame
    while records := [column for column in frame if column.dtype == pl.Struct]:
        check_columns(frame.width + len(records[0].struct.fields), where)
        fields = records[0].struct.unnest().select(pl.all().name.prefix(f"{records[0].name}."))
        frame = frame.drop(records[0].name).with_columns(fields)
    return replace(sheet, frame=frame)


def one_row_per_record(sheet: Sheet, item_role: Role, named: str | None) -> Sheet:
    """Spread a column that lists records of items. Gives the same sheet if there is none."""
    found = candidates(sheet.columns, item_role, named)
    for name in found or sheet.columns:
        records = as_records(sheet[name])
        if records is None or len(found) > 1:
            continue
        fields = records.head(0).explode().struct.fields
        if candidates(fields, item_role, named):
            frame = sheet.frame.drop(name, *fields, strict=False).with_columns(records)
            frame = frame.explode(name, empty_as_null=True).unnest(name)
            # In an event's own record, `type` is the type of the event. Elsewhere it may be the product's.
            lacks_action = not candidates(frame.columns, EVENT_ROLES["action"], None)
            if item_role is EVENT_ROLES["item"] and "type" in fields and lacks_action:
                frame = frame.with_columns(event_type="type")
            return replace(sheet, frame=frame)
    return sheet


def one_row_per_event(sheet: Sheet, named: Mapping[str, str]) -> Sheet:
    """Gives the same sheet if it has a row for each event already."""
    if (spread := one_row_per_record(sheet, EVENT_ROLES["item"], named.get("item"))) is not sheet:
        return spread
    found = candidates(sheet.columns, EVENT_ROLES["item"], named.get("item"))
    could_be_lists = len(found) == 1 and _listed_items(sheet[found[0]].head(100)) is not None
    if not could_be_lists or (items := _listed_items(sheet[found[0]])) is None:
        return sheet
    # Other lists of the same lengths, such as times, run beside the items.
    lists = [items, *(as_lists(sheet[name]) for name in sheet.columns if name != items.name)]
    parallel = [each for each in lists if each is not None and each.list.len().equals(items.list.len())]
    frame = sheet.frame.with_columns(parallel).explode([each.name for each in parallel], empty_as_null=True)
    return replace(sheet, frame=frame)


def _listed_items(values: pl.Series) -> pl.Series | None:
    """Under a header such as `items`, a list needs no brackets. Spaces separate codes, and never words."""
    lists = as_lists(values)
    if lists is None and values.dtype == pl.String and candidates([values.name], (ITEM_LISTS,), None):
        are_codes = not values.str.contains(r"(^| )[^ \d]+( |$)").any()
        for separator in "|;, " if are_codes else "|;,":
            if values.str.contains(separator, literal=True).sum() * 4 > values.count():
                return values.str.split(separator).list.eval(pl.element().str.strip_chars().replace("", None))
    return lists
