"""The split stage."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.settings import Values
from nextitem.base.storage import staged_folder, write_json
from nextitem.data.arrays import distinct_pairs, occurring
from nextitem.data.met import Met
from nextitem.data.seen import Seen
from nextitem.data.split import CONTENT, TEST, TRAIN, VALID, Rules, Split
from nextitem.datasets.content import read_catalogue_of, write_content_known_from
from nextitem.datasets.tables import Facts
from nextitem.prepare.filters import apply_filters
from nextitem.prepare.impressions import hold_out, number_impressions
from nextitem.prepare.labels import read_labels
from nextitem.prepare.protocols import PROTOCOLS, Draft
from nextitem.prepare.robots import drop_robots
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.settings import SplitSettings
from nextitem.prepare.summary import repeat_share, summarise
from nextitem.prepare.vocabulary import number_actions, number_catalogue, number_users

_RARE_REPEATS = 0.01


def split_stage(
    tables_folder: Path, sessions_folder: Path, values: Values | None, out: Path, summary_file: Path
) -> None:
    summary = write_split(tables_folder, sessions_folder, values, out)
    write_json(summary_file, summary)
    for reason, rows in summary["dropped"]["split"].items():
        notes.info("Dropped %s rows: %s.", f"{rows:,}", reason)
    notes.info(
        "Split ({protocol}): {items:,} items, {train_cases:,} training cases of which {valid_cases:,} validate, "
        "{test_cases:,} test cases. {repeats:.1%} of events are repeats, so far as train shows; "
        "seen items are {seen}.".format(**summary, seen="left out" if summary["exclude_seen"] else "allowed")
    )
    notes.info("The question: %s", summary["question"])
    for doubt in summary["warnings"]:
        notes.warning("%s", doubt)


def write_split(
    tables: Path, sessions_folder: Path, values: Values | None, out: Path, hold_nothing: bool = False
) -> dict[str, Any]:
    """Gives the summary. With `hold_nothing` every event is a training event, for the model that goes into use."""
    sessions, facts = Sessions.load(sessions_folder), Facts.load(tables)
    shown = pl.scan_parquet(tables / "impressions.parquet", glob=False)
    with staged_folder(out) as draft:

        def described(rows: np.ndarray | None) -> pl.DataFrame:
            write_content_known_from(tables, rows, draft / CONTENT)
            return read_catalogue_of(draft / CONTENT, tables)

        split, summary = make_split(sessions, described, facts, values, shown, hold_nothing)
        replace(split, labels=read_labels(tables, split.item_ids)).save(draft)
    return summary


def make_split(
    sessions: Sessions,
    described: Callable[[np.ndarray | None], pl.DataFrame],
    facts: Facts,
    values: Values | None,
    shown: pl.LazyFrame,
    hold_nothing: bool = False,
) -> tuple[Split, dict[str, Any]]:
    """`described` gives the catalogue as it is known from these rows of the events table."""
    settings = SplitSettings.resolve(values, facts.split, sessions.clock is not None)
    if sessions.parts is not None and settings.protocol != "given" and not hold_nothing:
        if facts.reading.get("split", "none") != "none":
            raise InputError(f"columns.split would have no effect under the {settings.protocol} protocol. Remove one.")
        notes.info("The files have a split of their own, which split.protocol=given would follow.")
    draft = _filtered(sessions, settings)
    held_out = None
    if hold_nothing and settings.protocol != "time":
        draft.part[:] = TRAIN
    elif settings.protocol == "impressions":
        held_out = hold_out(draft, shown, settings)
    else:
        PROTOCOLS[settings.protocol](draft, settings)
    drop_robots(draft, sessions.record["settings"])
    views = _views(draft, settings, hold_nothing)
    is_case = draft.is_case
    is_test = draft.part == TEST
    if hold_nothing:
        draft.part[:] = TRAIN
        in_train = in_refit = views[TEST]
    else:
        in_train, in_refit = views
        _refuse_empty(draft, is_case, in_train, settings)

    # Items, users and actions keep their numbers when test joins training, so that training can go on from there.
    catalogue = described(None if draft.table_rows is None else draft.table_rows[draft.part == TRAIN])
    tiers = [occurring(draft.log.items[view], len(sessions.item_ids)) for view in views]
    numbers, item_ids, undescribed = number_catalogue(sessions.item_ids, tiers, catalogue)
    log = replace(draft.log, items=numbers[draft.log.items])
    log, actions = number_actions(log, sessions.record["actions"], is_test, hold_nothing)
    user_ids = sessions.user_ids
    unread = sessions.unread
    met = Seen.of(sessions.log) + unread
    if log.users is not None:
        unread += draft.unread
        users, user_ids = number_users(log.users, log.count(~is_test) > 0, user_ids)
        log = replace(log, users=users[log.users])
        unread = Seen(*distinct_pairs(users[unread.users], numbers[unread.items]))
        met = Seen(users[met.users], numbers[met.items], met.actions)

    repeats = repeat_share(log.keep(in_train))
    rules = _rules(sessions, facts, settings, actions, repeats)
    in_order = pl.DataFrame({"item": item_ids})
    titles = in_order.join(catalogue, "item", "left", maintain_order="left")["title"]
    split = Split(
        log,
        draft.part,
        draft.is_input,
        is_case,
        in_train,
        in_refit,
        item_ids,
        user_ids.to_list(),
        rules,
        impressions=None if held_out is None else number_impressions(held_out, log, draft.dropped, item_ids, user_ids),
        titles=titles.to_list() if titles.count() else [],
        unread=unread,
        met=Met.of(met, sessions.record["actions"]),
        retired=np.flatnonzero(in_order["item"].is_in(facts.retired).to_numpy()),
        undescribed=np.arange(len(item_ids) - undescribed, len(item_ids)),
    )
    return split, {} if hold_nothing else summarise(split, sessions.record, facts, settings.protocol, repeats, draft)


def _views(draft: Draft, settings: SplitSettings, hold_nothing: bool) -> list[np.ndarray]:
    """The events up to each part that pass the filters. Test is among them only if nothing is held out."""
    parts = (TRAIN, VALID, TEST) if hold_nothing else (TRAIN, VALID)
    views = [draft.part <= part for part in parts]
    if not settings.filter_first:
        for part in parts:
            views[part], dropped = apply_filters(draft.log, views[part], settings)
            if part == VALID:
                draft.dropped += dropped
    return views


def _rules(sessions: Sessions, facts: Facts, settings: SplitSettings, actions: list[str], repeats: float) -> Rules:
    top_n = settings.protocol == "random-per-user"
    users = sessions.log.users
    one_sequence_each = users is not None and np.bincount(users + 1)[1:].max(initial=0) == 1
    return Rules(
        exclude_seen=repeats < _RARE_REPEATS if settings.exclude_seen == "auto" else settings.exclude_seen,
        top_n=top_n,
        chronological=sessions.clock is not None and not top_n,
        synthetic=facts.synthetic,
        actions=actions,
        reading=facts.reading,
        sessionize=sessions.record["settings"],
        ties="ordered" if top_n else sessions.record["ties"],
        seen_by_user=bool(one_sequence_each) or settings.exclude_seen is True,
    )


def _filtered(sessions: Sessions, settings: SplitSettings) -> Draft:
    part = np.zeros(len(sessions.log), np.int8) if sessions.parts is None else sessions.parts.copy()
    draft = Draft(sessions.log, sessions.is_input, sessions.is_target, part, sessions.clock, sessions.owners, Counter())
    draft.as_sets = sessions.record["ties"] == "set"
    draft.table_rows = sessions.table_rows
    if settings.filter_first:
        kept, draft.dropped = apply_filters(draft.log, np.ones(len(draft.log), bool), settings)
        if not kept.any():
            raise InputError(f"The filters leave no events. Rows dropped: {dict(draft.dropped)}.")
        draft.keep(kept)
    return draft


def _refuse_empty(draft: Draft, is_case: np.ndarray, in_train: np.ndarray, settings: SplitSettings) -> None:
    learnable = in_train & (draft.log.count_earlier(in_train & draft.is_input, draft.as_sets) > 0)
    for name, mask in ("training", learnable), ("test", draft.part == TEST), ("validation", draft.part == VALID):
        if not (mask & is_case).any():
            dropped = f" The filters dropped rows: {dict(draft.dropped)}." if draft.dropped else ""
            raise InputError(
                f"The {settings.protocol} split leaves no {name} cases among {len(draft.log):,} events in "
                f"{len(draft.owners):,} sequences; a case is an event with an earlier one in its sequence.{dropped} "
                "Check the sessionize settings, the filters, split.test and split.valid."
            )
