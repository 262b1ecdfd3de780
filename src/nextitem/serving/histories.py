"""Histories that come as Python lists."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import SECOND
from nextitem.data.arrays import Ragged, changes, offsets_of
from nextitem.data.log import Log
from nextitem.data.met import Met
from nextitem.data.split import Rules

Id = str | int
Actions = Iterable[str | None]
Ratings = Iterable[float | str | None]
Times = Iterable[datetime | str | float]


class Histories(NamedTuple):
    log: Log  # what the model reads; its items index `ids`
    ids: list[str]
    unread: Log | None = None  # further events of the same queries, which count as seen
    met: tuple[tuple[Met, np.ndarray], ...] = ()  # the actions of all events that were given, and each query's row
    given: tuple[str, ...] = ()  # which of `actions`, `ratings` and `times` came with them


def as_list(values: Iterable[Any], what: str) -> list[Any]:
    if isinstance(values, str):
        raise TypeError(f"{what} is a list, such as [{values!r}], not a string.")
    if hasattr(type(values), "columns"):
        raise TypeError(f"{what} is a list or one column, not a DataFrame.")
    return list(values)


def to_log(
    rules: Rules,
    sessions: Iterable[Iterable[Id]],
    actions: Iterable[Actions] | None = None,
    ratings: Iterable[Ratings] | None = None,
    times: Iterable[Times] | None = None,
) -> Histories:
    """The sessions, without the events that the model does not read."""
    rows = [as_list(session, "A session") for session in as_list(sessions, "`sessions`")]
    lengths = [len(row) for row in rows]
    codes: dict[str, int] = {}
    items = np.array([codes.setdefault(str(item), len(codes)) for row in rows for item in row], np.int32)
    log = Log(offsets_of(np.array(lengths, np.int64)), items)
    everything = log
    met = []
    if times is not None:
        log = replace(log, times=_times(_for_each_item(times, lengths, "times"), log.sequences, rules))
    if ratings is not None:
        log = replace(log, ratings=_ratings(_for_each_item(ratings, lengths, "ratings")))
    if actions is not None:
        names = [str(name).strip().lower() for name in _for_each_item(actions, lengths, "actions")]
        met.append((_met(log, names), np.arange(len(rows))))
        log = _with_actions(log, rules, names)
    if log.ratings is not None and (least := rules.sessionize.get("min_rating")):
        log = log.keep(~(log.ratings < least))
    if rules.sessionize.get("collapse_repeats"):
        keys = [log.items] if log.actions is None else [log.items, log.actions]
        log = log.keep(changes(log.sequences, *keys))
    details = {"actions": actions, "ratings": ratings, "times": times}
    given = tuple(name for name, values in details.items() if values is not None)
    return Histories(log, list(codes), everything if len(log) < len(everything) else None, tuple(met), given)


def _met(log: Log, actions: list[str]) -> Met:
    codes = {name: code for code, name in enumerate(sorted(set(actions) - {""}))}
    return Met(Ragged(log.offsets, log.items), np.array([codes.get(name, -1) for name in actions], int), list(codes))


def _for_each_item(lists: Iterable[Iterable[Any]], lengths: list[int], what: str) -> list[Any]:
    rows = [as_list(row, f"`{what}`") for row in lists]
    if [len(row) for row in rows] != lengths:
        given = sum(map(len, rows))
        raise InputError(f"Give as many {what} as items in each session: there are {given:,} for {sum(lengths):,}.")
    return ["" if value is None else value for row in rows for value in row]


def _ratings(values: list[Any]) -> np.ndarray:
    try:
        return np.array([np.nan if value == "" else float(value) for value in values], np.float32)
    except ValueError as error:
        raise InputError(f"A rating must be a number: {error}.") from None


def _times(values: list[Any], sessions: np.ndarray, rules: Rules) -> np.ndarray:
    """A time without a zone is in the zone of the training log."""
    zone = ZoneInfo(rules.reading["timezone"]) if "timezone" in rules.reading else UTC

    def seconds(value: Any) -> float:
        if isinstance(value, Real) or (isinstance(value, str) and value.replace(".", "", 1).isdigit()):
            return float(value)
        moment = datetime.fromisoformat(str(value))
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()

    try:
        found = np.array([seconds(value) for value in values])
    except ValueError as error:
        raise InputError(f"A time must be ISO text or seconds since 1970: {error}.") from None
    if not (np.abs(found) < 1e10).all():
        raise InputError("A time that is a number must count seconds since 1970, not milliseconds.")
    if (np.diff(found)[np.diff(sessions) == 0] < 0).any():
        raise InputError("The times of a session go backwards. Give its items oldest first.")
    return (found * SECOND).round().astype(np.int64)


def _with_actions(log: Log, rules: Rules, names: list[str]) -> Log:
    read = rules.sessionize.get("input_actions")
    negative = rules.sessionize.get("negative_actions", ())
    kept = np.array([not name or (name in read if read else name not in negative) for name in names], bool)
    numbers = {name: number for number, name in enumerate(rules.actions)} | {"": -1}
    for name in sorted({name for name, keep in zip(names, kept, strict=True) if keep} - numbers.keys()):
        raise unknown("action", name, rules.actions)
    return replace(log, actions=np.array([numbers.get(name, -1) for name in names], np.int16)).keep(kept)
