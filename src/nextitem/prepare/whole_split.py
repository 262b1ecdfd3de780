"""The split of an update: it holds nothing out, and keeps to the rules of the model's fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nextitem.base.errors import InputError
from nextitem.base.settings import Values
from nextitem.data.split import Rules, Split
from nextitem.datasets.content import read_catalogue_of
from nextitem.datasets.tables import IMPRESSIONS, Facts
from nextitem.prepare.dislikes import resolve_dislikes
from nextitem.prepare.foreign_ids import refuse_foreign_ids
from nextitem.prepare.labels import read_labels
from nextitem.prepare.more_tables import Added
from nextitem.prepare.sessionize import make_sessions
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.settings import SessionizeSettings
from nextitem.prepare.split import make_split


def whole_split(
    tables: Path, added: Added, sessionize: Values | None, values: Values | None, rules: Rules
) -> tuple[Sessions, Split, np.ndarray]:
    """Also marks the split's new events. `sessionize` and `values` are the settings that the fit was given."""
    facts = Facts.load(tables)
    events = added.events.lazy()
    # A new action may be a dislike. But what the fit found of the ratings' scale and of the sequences stays.
    found = {"by": rules.sessionize.get("by", "auto"), "min_rating": rules.sessionize.get("min_rating", 0)}
    settings = resolve_dislikes(events, SessionizeSettings.parse("sessionize", facts.sessionize, sessionize, found))
    if facts.own_log:
        refuse_foreign_ids(events.slice(added.saved_events), settings)
    sessions = make_sessions(events, settings, facts.own_log and not facts.reading.get("file_order"))
    if not len(sessions.log):
        raise InputError(f"The sessionize settings leave no events. Rows dropped: {sessions.record['dropped']}.")
    is_new = np.empty(0, bool)

    def described(rows: np.ndarray | None) -> pl.DataFrame:
        """With nothing held out, these are the rows of all the split's events, in its order."""
        nonlocal is_new
        assert rows is not None
        is_new = rows >= added.saved_events
        return read_catalogue_of(tables, tables)

    split, _ = make_split(sessions, described, facts, values, IMPRESSIONS.to_frame().lazy(), hold_nothing=True)
    split = _with_actions(split, rules.actions)
    kept = replace(split.rules, exclude_seen=rules.exclude_seen, seen_by_user=rules.seen_by_user)
    return sessions, replace(split, rules=kept, labels=read_labels(tables, split.item_ids)), is_new


def _with_actions(split: Split, known: list[str]) -> Split:
    """The actions keep the numbers under which the model has learned them."""
    if split.log.actions is None:
        return split
    names = list(dict.fromkeys([*known, *split.rules.actions]))
    numbers = np.array([*map(names.index, split.rules.actions), -1], np.int16)
    log = replace(split.log, actions=numbers[split.log.actions])
    return replace(split, log=log, rules=replace(split.rules, actions=names))
