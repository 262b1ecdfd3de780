"""Test cases for a saved model, from events that it has not seen."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged, stable_order
from nextitem.data.customers import Customers
from nextitem.data.dates import date_text
from nextitem.data.log import Log
from nextitem.data.queries import Queries
from nextitem.data.split import TEST, TRAIN, Split
from nextitem.models.saved import Trained
from nextitem.prepare.protocols import Draft
from nextitem.prepare.robots import drop_robots
from nextitem.prepare.sessionize import make_sessions
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.settings import SessionizeSettings
from nextitem.prepare.ties import once_in_each_set

_SAME_LOG = 0.995  # the share of the counts that must agree


class NewerCases(NamedTuple):
    cases: Queries  # in the model's numbers; the items and users that it does not know have higher ones
    events: pl.DataFrame  # those that the model has not seen


def newer_cases(trained: Trained, events: pl.DataFrame) -> NewerCases:
    """`events` is an events table. Those that the model has seen serve as history alone."""
    events = events.drop("part", strict=False)
    if not trained.user_ids and "session" in events:
        events = events.drop("user", strict=False)
    events = events.with_columns(pl.col("^(item|user|session|action)$").cast(pl.String))
    values = trained.rules.sessionize | {"window": None}
    values.setdefault("by", "session" if "session" in events else "user")
    settings = SessionizeSettings.parse("sessionize", values)

    own_end = _end_of_own_log(trained, events, settings) if trained.end is None else None
    end = trained.end if own_end is None else own_end
    is_new = _are_new(trained, events, end)
    if not is_new.any():
        until = "" if end is None else f" Its own events end at {date_text(end)}."
        raise InputError(f"The model has seen all {len(events):,} events, or later ones. Give it newer events.{until}")
    newer = events.filter(is_new)
    events = events.with_columns(part=is_new.cast(pl.Int8) * TEST)
    if settings.by == "user" and "user" in events and own_end is None:
        events = _after_saved_histories(trained, events.drop("session", strict=False))
    sessions = make_sessions(events.lazy(), settings, unordered_ties=trained.rules.ties != "ordered")
    split = _as_split(trained, sessions)
    cases = split.cases(TEST, len(trained.item_ids), trained.blank)
    if not len(cases):
        raise InputError(
            f"The {len(newer):,} newer events hold no case. A case is a target with an earlier event in its sequence."
        )
    return NewerCases(replace(cases, customers=_customers(trained, split) or cases.customers), newer)


def _end_of_own_log(trained: Trained, events: pl.DataFrame, settings: SessionizeSettings) -> int | None:
    """Format version 1 has no dates. But if these events start with the model's own, it has their count by item."""
    if "time" not in events:
        return None
    sessions = make_sessions(events.lazy(), settings)
    assert sessions.log.times is not None
    counts = trained.popularity
    items = _numbers(sessions.item_ids, trained.item_ids)[0][sessions.log.items]
    known = np.flatnonzero(items < len(counts))
    oldest = known[stable_order(sessions.log.times[known])][: counts.sum()] if len(known) else known
    shared = np.minimum(np.bincount(items[oldest], minlength=len(counts)), counts).sum()
    return int(sessions.log.times[oldest[-1]]) if shared >= _SAME_LOG * counts.sum() else None


def _are_new(trained: Trained, events: pl.DataFrame, end: int | None) -> pl.Series:
    """Without a clock, all that a user does with an item that they have met before counts as seen."""
    if end is not None:
        if "time" not in events:
            raise InputError("The model's events have times, and these have none. Name their column in columns.time.")
        return events["time"].to_physical() > end
    if "user" not in events or not trained.user_ids or ("time" in events and not trained.rules.exclude_seen):
        notes.warning(
            "This model does not record which events it has seen, so all of these count. "
            "If it has seen some, leave them out of the file, or with --set columns.since=DATE."
        )
        return pl.repeat(True, len(events), eager=True)
    met = trained.seen if len(trained.seen.values) else Ragged(trained.histories.offsets, trained.histories.items)
    pairs = pl.DataFrame(
        {"user": _as_read(trained.user_ids).gather(met.owners), "item": _as_read(trained.item_ids).gather(met.values)}
    )
    marked = events.join(pairs.unique().with_columns(is_met=True), ["user", "item"], "left", maintain_order="left")
    return marked["is_met"].is_null()


def _as_read(ids: list[str]) -> pl.Series:
    """Format version 1 kept the `.0` of whole numbers, which today's readers drop."""
    names = pl.Series(ids, dtype=pl.String)
    return names.str.replace(r"\.0+$", "") if names.str.contains(r"^-?\d+(\.0+)?$").all() else names


def _after_saved_histories(trained: Trained, events: pl.DataFrame) -> pl.DataFrame:
    """A user's sequence goes on from the one that the model holds, unless the file has all of that too."""
    log = trained.histories
    if "time" in events and log.times is None:  # format version 1: only their order is known
        if trained.rules.sessionize.get("gap"):
            return events
        log = replace(log, times=events["time"].to_physical().to_numpy().min() - len(log) + np.arange(len(log)))
    saved = pl.DataFrame(
        {
            "user": _as_read(trained.user_ids).gather(log.sequences),
            "item": _as_read(trained.item_ids).gather(log.items),
            "part": np.full(len(log), TRAIN, np.int8),
            "position": np.arange(len(log)) - 2**40,
            "is_target": np.ones(len(log), bool),
        }
    )
    if log.times is not None:
        saved = saved.with_columns(time=pl.Series(log.times).cast(pl.Datetime("us")))
    if log.ratings is not None:
        saved = saved.with_columns(rating=log.ratings)
    if log.actions is not None:
        names = pl.Series([None, *trained.rules.actions], dtype=pl.String)
        saved = saved.with_columns(action=names.gather(log.actions + 1))

    is_old = pl.col("part") == TRAIN
    counts = saved.group_by("user").len("saved").join(events.group_by("user").agg(given=is_old.sum()), "user")
    is_continued = pl.col("user").is_in(counts.filter(pl.col("given") < pl.col("saved"))["user"].implode())
    saved = saved.filter(is_continued).select(name for name in events.columns if name in saved)
    return pl.concat([saved, events.filter(~(is_old & is_continued.fill_null(False)))], how="diagonal_relaxed")


def _as_split(trained: Trained, sessions: Sessions) -> Split:
    rules = trained.rules
    assert sessions.parts is not None
    log = sessions.log
    items, item_ids = _numbers(sessions.item_ids, trained.item_ids)
    users, user_ids = _numbers(sessions.user_ids, trained.user_ids)
    log = replace(log, items=items[log.items], users=None if log.users is None else users[log.users])
    if log.actions is not None:
        known = [rules.actions.index(name) if name in rules.actions else -1 for name in sessions.record["actions"]]
        log = replace(log, actions=np.array([*known, -1], np.int16)[log.actions] if rules.actions else None)
    is_target = sessions.is_target
    if rules.ties != "ordered" and log.times is not None:
        is_target = once_in_each_set(log, is_target)
    draft = Draft(log, sessions.is_input, is_target, sessions.parts, sessions.clock, sessions.owners, Counter())
    draft.as_sets = rules.ties == "set"
    drop_robots(draft, rules.sessionize)
    is_old = draft.part == TRAIN
    return Split(draft.log, draft.part, draft.is_input, draft.is_case, is_old, is_old, item_ids, user_ids, rules)


def _numbers(ids: pl.Series, known: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each id's number, with -1 after them for a blank one, and the id of each number."""
    own = _as_read(known)
    everyone = pl.concat([own, ids.filter(~ids.is_in(own.implode())).rename(own.name)])
    numbers = ids.replace_strict(everyone, np.arange(len(everyone)), default=-1, return_dtype=pl.Int32)
    return np.append(numbers.to_numpy(), -1).astype(np.int32), everyone.to_list()


def _customers(trained: Trained, split: Split) -> Customers | None:
    """Each user's earlier sessions: those that the model holds, and then the newer ones."""
    saved = trained.customers.records if trained.customers else trained.histories
    log = split.log
    if saved.times is None or log.times is None or log.users is None or trained.rules.top_n:
        return None
    is_known = (log.items < len(trained.item_ids)) & ~np.isin(log.items, trained.blank)
    newer = Customers(log.keep(split.is_input & is_known & (split.part == TEST))).records
    users = len(split.user_ids)
    return Customers.of_records(_padded(saved, users).followed_by(_padded(newer, users)))


def _padded(records: Log, users: int) -> Log:
    return replace(records, users=None).padded(users)
