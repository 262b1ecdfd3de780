"""The events of one table, whose columns go by the user's own names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from nextitem.base.errors import InputError, some
from nextitem.data.split import TEST, TRAIN, VALID
from nextitem.datasets.parsing.headers import BASKET, EVENT_ROLES, assign, candidates, plain
from nextitem.datasets.parsing.ids import ids, item_ids
from nextitem.datasets.parsing.lists import to_lists
from nextitem.datasets.parsing.sheet import FILE, ROW, Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.times import Zone, date_order_of, times
from nextitem.datasets.parsing.values import are_numbers, as_text, normalised, numbers, without_missing
from nextitem.datasets.row_filters import drop_rows, filter_rows
from nextitem.datasets.settings import ColumnSettings

PARTS = {"train": TRAIN, "valid": VALID, "validation": VALID, "val": VALID, "dev": VALID, "test": TEST}
_SAMPLE_ROWS = 100_000
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class EventRows:
    """Events, and row by row beside them the columns that have no role. Both know the lines that they came from."""

    events: Sheet
    rest: Sheet
    zone: Zone = "irrelevant"

    @classmethod
    def stack(cls, files: Sequence[EventRows]) -> EventRows:
        """A column that files spell differently takes the first one's spelling. If one has lists in it, all do."""
        spellings: dict[str, str] = {}
        rests = []
        for rest in (rows.rest for rows in files):
            names = {name: spellings.get(plain(name), name) for name in rest.columns}
            spellings |= {plain(name): name for name in names.values()}
            rests.append(replace(rest, frame=rest.frame.rename(names)))
        for name in spellings.values():
            types = {rest[name].dtype for rest in rests if name in rest.columns}
            if len(types) > 1 and any(kind.is_nested() for kind in types):
                rests = [rest.with_columns(to_lists(rest[name])) if name in rest.columns else rest for rest in rests]
        return cls(Sheet.stack([rows.events for rows in files]), Sheet.stack(rests))

    def filter(self, kept: pl.Series) -> EventRows:
        return self if kept.all() else replace(self, events=self.events.filter(kept), rest=self.rest.filter(kept))

    @property
    def table(self) -> pl.DataFrame:
        return self.events.frame.drop(ROW, FILE)


def named_roles(settings: ColumnSettings) -> dict[str, str]:
    return {role: getattr(settings, role) for role in EVENT_ROLES if getattr(settings, role) is not None}


def find_roles(sheet: Sheet, settings: ColumnSettings, where: str, ordered: bool = False) -> dict[str, str]:
    """The column of each role. `ordered` says that the rows need no time or position."""
    named = named_roles(settings)
    roles = assign(sheet.columns, EVENT_ROLES, named, where)
    if not roles.keys() & {"session", "user"} and "session" not in named:
        roles |= assign(sheet.columns, {"session": BASKET}, {}, where)
    needs = [("item",), ("session", "user")] + ([] if settings.file_order or ordered else [("time", "position")])
    for choices in needs:
        if not any(role in roles for role in choices):
            hint = ", or set columns.file_order=true if the rows are oldest first" if "time" in choices else ""
            raise InputError(
                f"{where}: there is no {' or '.join(choices)} column among {some(sheet.columns, 30)}. "
                f"Name it in {' or '.join(f'columns.{role}' for role in choices)}{hint}."
            )
    return roles


def read_events(
    source: Source, sheet: Sheet, roles: Mapping[str, str], settings: ColumnSettings, where: str
) -> EventRows:
    """`settings` are the file's own. Each row becomes an event, or is counted as dropped."""
    source.applied |= {*EVENT_ROLES, "file_order", "decimal"}
    sheet = filter_rows(source, sheet, where)
    sheet = sheet.with_columns(item_ids(sheet, roles["item"]))
    sheet = drop_rows(source, sheet, sheet[roles["item"]].is_null(), "no item id")
    sheet, used = _without_refusals(source, sheet, roles, settings)

    events = {"item": sheet[roles["item"]]}
    zone: Zone = "irrelevant"
    for role in "session", "user":
        if role in roles:
            events[role] = without_missing(ids(sheet, roles[role]))
    if "time" in roles:
        source.applied |= {"date_order", "time_format", "timezone"}
        sheet = _with_date(sheet, roles["time"])
        events["time"], zone = times(sheet, roles["time"], settings)
        source.date_orders.add(date_order_of(sheet, roles["time"], settings))
        if zone == "absent" and (settings.timezone or not len(sheet)):
            zone = "irrelevant"
    if "position" in roles and "time" not in roles:
        events["position"] = numbers(sheet, roles["position"], settings.decimal)
        sheet.refuse(events["position"].is_null(), roles["position"], "is not a number")
    elif "position" in roles and (settings.position or _counts_events(sheet[roles["position"]], events)):
        events["position"] = numbers(sheet, roles["position"], settings.decimal).fill_null(0)
    if "action" in roles:
        events["action"] = normalised(as_text(sheet[roles["action"]])).str.to_lowercase()
    if "rating" in roles:
        events["rating"] = numbers(sheet, roles["rating"], settings.decimal).cast(pl.Float32)
    if "split" in roles:
        parts = as_text(sheet[roles["split"]]).str.to_lowercase().replace_strict(PARTS, default=None)
        if settings.split:
            sheet.refuse(parts.is_null(), roles["split"], "is none of train, valid and test")
        if not parts.has_nulls():
            events["part"] = parts.cast(pl.Int8)
    used += [column for role, column in roles.items() if ("part" if role == "split" else role) in events]
    own = replace(sheet, frame=sheet.frame.select(ROW, FILE, **events))
    return EventRows(own, replace(sheet, frame=sheet.frame.drop(set(used))), zone)


def _counts_events(values: pl.Series, events: Mapping[str, pl.Series]) -> bool:
    """Beside a time, a `position` may as well be the item's place on a page. One that rises with the time is not."""
    sample = pl.DataFrame({"owner": events.get("session", events.get("user")), "time": events["time"]})
    sample = sample.with_columns(position=as_text(values).cast(pl.Float64, strict=False)).head(_SAMPLE_ROWS)
    if sample["position"].has_nulls():
        return False
    steps = sample.drop_nulls().sort(pl.all()).select(pl.col("position").diff().over("owner")).to_series().drop_nulls()
    return (steps > 0).sum() > 0.99 * len(steps)


def _without_refusals(
    source: Source, sheet: Sheet, roles: Mapping[str, str], settings: ColumnSettings
) -> tuple[Sheet, list[str]]:
    """Drop what was shown and not clicked, and what was sent back. Also gives the columns that told of those."""
    used = []
    for role, reason in ("label", "a label of 0"), ("quantity", "a negative quantity"):
        if role not in roles or sheet[roles[role]].dtype.is_nested():
            continue
        column = roles[role]
        text = without_missing(as_text(sheet[column]))
        distinct = text.unique().drop_nulls()
        spelt = distinct.str.to_lowercase().replace(_TRUTH)
        # Under these headers may also stand a record label, or a pack size such as `500 g`.
        if not getattr(settings, role) and are_numbers(spelt).sum() * 2 <= len(spelt):
            continue
        if not spelt.equals(distinct):
            text = text.replace(distinct, spelt)
        amounts = numbers(sheet.with_columns(text), column, settings.decimal or ".")
        sheet = drop_rows(source, sheet, amounts <= 0 if role == "label" else amounts < 0, reason)
        used.append(column)
    return sheet, used


def date_column(sheet: Sheet, column: str) -> str:
    """The column of times itself, or if that has only times of day, the date beside it."""
    others = [name for name in sheet.columns if name != column]
    dates = candidates(others, ("date eventdate day", *EVENT_ROLES["time"][2:]), None)
    clock = sheet[column]
    if not dates or clock.dtype not in (pl.String, pl.Time):
        return column
    return dates[0] if clock.head(100).cast(pl.String).str.contains(r"^\d\d?:\d\d").all() else column


def _with_date(sheet: Sheet, column: str) -> Sheet:
    """Join a time of day to the date beside it."""
    date = date_column(sheet, column)
    if date == column:
        return sheet
    joined = sheet.required(date).cast(pl.String).str.strip_suffix(" 00:00:00") + " " + sheet[column].cast(pl.String)
    return replace(sheet, frame=sheet.frame.with_columns(joined.alias(column)).drop(date))
