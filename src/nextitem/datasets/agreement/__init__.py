"""Files are read on their own terms, and then checked against each other."""

from collections.abc import Sequence
from dataclasses import replace

from nextitem.base.errors import InputError, some
from nextitem.datasets.agreement.far_times import refuse_far_times
from nextitem.datasets.agreement.leading_zeros import with_leading_zeros
from nextitem.datasets.agreement.overlaps import stands_in_an_earlier_file
from nextitem.datasets.agreement.session_ids import with_distinct_sessions
from nextitem.datasets.events import EventRows
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.times import NO_ZONE
from nextitem.datasets.row_filters import within_period


def combine(source: Source, files: Sequence[tuple[EventRows, str]]) -> EventRows:
    """One log from the events of each file, which come with the place of its header."""
    _require_same_columns(files)
    zones = {rows.zone: rows.events for rows, _ in reversed(files)}
    if "stated" in zones and "absent" in zones:
        zones["absent"].refuse(zones["absent"]["time"].is_not_null(), "time", NO_ZONE)
    rows = _without_blank_columns(EventRows.stack([rows for rows, _ in files]))
    source.applied.add("leading_zeros")
    if len(files) > 1:
        for role in [role for role in ("item", "user", "session") if role in rows.events.columns]:
            rows = replace(rows, events=with_leading_zeros(rows.events, role, source.settings.leading_zeros))
        repeated = stands_in_an_earlier_file(rows.events)
        source.drop("the same row is in another file", int(repeated.sum()))
        rows = rows.filter(~repeated)
    if "time" in rows.events.columns:
        rows = rows.filter(within_period(source, rows.events["time"]))
        refuse_far_times(rows.events, source.settings)
    if "session" in rows.events.columns:
        source.applied.add("session_ids")
        rows = replace(rows, events=with_distinct_sessions(rows.events, source.settings.session_ids))
    return rows


def _require_same_columns(files: Sequence[tuple[EventRows, str]]) -> None:
    optional = {"part", "position"} if "time" in files[0][0].events.columns else {"part"}
    first = set(files[0][0].events.columns) - optional
    for rows, where in files:
        if (own := set(rows.events.columns) - optional) != first:
            raise InputError(
                f"{where}: this file has {some(sorted(own))}, but {files[0][1]} has {some(sorted(first))}. Name the "
                f"missing column in columns.per_file, or ignore it with columns.{min(own ^ first)}=none."
            )


def _without_blank_columns(rows: EventRows) -> EventRows:
    events = rows.events
    owners: list[str] = [role for role in ("session", "user") if role in events.columns]
    blank = [role for role in owners if len(events) and not events[role].count()]
    if blank == owners:
        raise InputError(f"No row has a {' or '.join(owners)} id. Name another column in columns.{owners[0]}.")
    blank += [name for name in ("part", "position") if name in events.columns and events[name].has_nulls()]
    return replace(rows, events=replace(events, frame=events.frame.drop(blank)))
