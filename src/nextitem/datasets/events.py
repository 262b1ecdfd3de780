"""The events of a table whose columns go by the user's own names."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from nextitem.core.errors import InputError, some
from nextitem.core.split import TEST, TRAIN, VALID
from nextitem.datasets.parsing.headers import EVENT_ROLES, assign, plain
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.times import times
from nextitem.datasets.parsing.values import as_text, normalised, numbers, without_missing
from nextitem.datasets.settings import ColumnSettings

_PARTS = {"train": TRAIN, "valid": VALID, "validation": VALID, "val": VALID, "dev": VALID, "test": TEST}


def named_roles(settings: ColumnSettings) -> dict[str, str]:
    return {role: getattr(settings, role) for role in EVENT_ROLES if getattr(settings, role) is not None}


def find_roles(sheet: Sheet, settings: ColumnSettings, where: str) -> dict[str, str]:
    roles = assign(sheet.columns, EVENT_ROLES, named_roles(settings), where)
    needs = [("item",), ("session", "user")] + ([] if settings.file_order else [("time", "position")])
    for choices in needs:
        if not any(role in roles for role in choices):
            hint = ", or set columns.file_order=true if the rows are oldest first" if "time" in choices else ""
            raise InputError(
                f"{where}: there is no {' or '.join(choices)} column among {some(sheet.columns, 30)}. "
                f"Name it in {' or '.join(f'columns.{role}' for role in choices)}{hint}."
            )
    return roles


def read_events(source: Source, sheet: Sheet, roles: Mapping[str, str]) -> tuple[pl.DataFrame, Sheet]:
    """The events, and the rest of the same rows: the columns that have no role. Ids are text already."""
    rows = len(sheet)
    sheet = sheet.filter(sheet[roles["item"]].is_not_null())
    source.drop("no item id", rows - len(sheet))
    events = {"item": sheet[roles["item"]]}
    for role in "session", "user":
        if role in roles and (values := without_missing(sheet[roles[role]])).count():
            events[role] = values
    if len(sheet) and len(events) == 1:
        sheet.refuse(
            events["item"].is_not_null(), roles.get("session") or roles["user"], "is no id, and no row has one"
        )
    if "time" in roles:
        sheet = _with_date(sheet, roles["time"])
        events["time"] = times(sheet, roles["time"], source.settings)
    if "position" in roles and "time" not in roles:
        events["position"] = numbers(sheet, roles["position"], source.settings.decimal)
        sheet.refuse(events["position"].is_null(), roles["position"], "is not a number")
    elif "position" in roles and source.settings.position:
        # Beside a time, an unnamed `position` may as well be the item's place on a page.
        events["position"] = numbers(sheet, roles["position"], source.settings.decimal).fill_null(0)
    if "action" in roles:
        events["action"] = normalised(as_text(sheet[roles["action"]])).str.to_lowercase()
    if "rating" in roles:
        events["rating"] = numbers(sheet, roles["rating"], source.settings.decimal).cast(pl.Float32)
    if "split" in roles:
        parts = as_text(sheet[roles["split"]]).str.to_lowercase().replace_strict(_PARTS, default=None)
        if source.settings.split:
            sheet.refuse(parts.is_null(), roles["split"], "is none of train, valid and test")
        if not parts.has_nulls():
            events["part"] = parts.cast(pl.Int8)
    used = [column for role, column in roles.items() if ("part" if role == "split" else role) in events]
    return pl.DataFrame(events), replace(sheet, frame=sheet.frame.drop(used))


def _with_date(sheet: Sheet, column: str) -> Sheet:
    """Join a time of day to the date beside it."""
    dates = [name for name in sheet.columns if name != column and plain(name) in ("date", "eventdate", "day")]
    clock = sheet[column]
    if not dates or clock.dtype not in (pl.String, pl.Time):
        return sheet
    if not clock.head(100).cast(pl.String).str.contains(r"^\d\d?:\d\d").all():
        return sheet
    joined = sheet.required(dates[0]).cast(pl.String) + " " + clock.cast(pl.String)
    return replace(sheet, frame=sheet.frame.with_columns(joined.alias(column)).drop(dates[0]))
