"""The split stage."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextitem.core.console import notes
from nextitem.core.errors import InputError
from nextitem.core.settings import Values
from nextitem.core.split import TEST, TRAIN, VALID, Rules, Split
from nextitem.core.storage import staged_folder, write_json
from nextitem.datasets.tables import Facts
from nextitem.prepare.filters import apply_filters
from nextitem.prepare.impressions import hold_out, number_impressions
from nextitem.prepare.protocols import PROTOCOLS, Draft
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.settings import SplitSettings
from nextitem.prepare.summary import describe, doubts, repeat_share
from nextitem.prepare.vocabulary import number_catalogue

_RARE_REPEATS = 0.01


def split_stage(
    tables_folder: Path, sessions_folder: Path, values: Values | None, out: Path, summary_file: Path
) -> None:
    split, summary = read_split(tables_folder, sessions_folder, values)
    with staged_folder(out) as draft:
        split.save(draft)
    write_json(summary_file, summary)
    for reason, rows in summary["dropped"]["split"].items():
        notes.info("Dropped %s rows: %s.", f"{rows:,}", reason)
    notes.info(
        "Split ({protocol}): {items:,} items, {train_cases:,} training cases of which {valid_cases:,} validate, "
        "{test_cases:,} test cases. {repeats:.1%} of events are repeats, so far as train shows; "
        "seen items are {seen}.".format(**summary, seen="left out" if summary["exclude_seen"] else "allowed")
    )
    for doubt in summary["warnings"]:
        notes.warning("%s", doubt)


def read_split(
    tables: Path, sessions: Path, values: Values | None, hold_nothing: bool = False
) -> tuple[Split, dict[str, Any]]:
    items = pl.read_parquet(tables / "items.parquet", columns=["item", "title"], glob=False)
    shown = pl.scan_parquet(tables / "impressions.parquet", glob=False)
    split, summary = make_split(Sessions.load(sessions), items["item"], Facts.load(tables), values, shown, hold_nothing)
    if items["title"].count():
        in_order = pl.DataFrame({"item": split.item_ids}).join(items, "item", "left", maintain_order="left")
        split = replace(split, titles=in_order["title"].to_list())
    return split, summary


def make_split(
    sessions: Sessions,
    catalogue: pl.Series,
    facts: Facts,
    values: Values | None,
    shown: pl.LazyFrame,
    hold_nothing: bool = False,
) -> tuple[Split, dict[str, Any]]:
    settings = SplitSettings.resolve(values, facts.split, sessions.clock is not None)
    if sessions.parts is not None and settings.protocol != "given":
        if facts.reading.get("split", "none") != "none":
            raise InputError(f"columns.split would have no effect under the {settings.protocol} protocol. Remove one.")
        notes.info("The files have a split of their own, which split.protocol=given would follow.")
    draft, held_out = _filtered(sessions, settings), None
    if hold_nothing:
        draft.part[:] = TRAIN
    elif settings.protocol == "impressions":
        held_out = hold_out(draft, shown, settings)
    else:
        PROTOCOLS[settings.protocol](draft, settings)
    record, item_ids, user_ids, owner_ids = sessions.record, sessions.item_ids, sessions.user_ids, sessions.owner_ids
    del sessions
    in_train, in_refit = draft.part == TRAIN, draft.part <= VALID
    if not settings.filter_first:
        in_train, _ = apply_filters(draft.log, in_train, settings)
        in_refit, dropped = apply_filters(draft.log, in_refit, settings)
        draft.dropped += dropped
    is_case = draft.is_case
    if not hold_nothing:
        _refuse_empty(draft, is_case, in_train, settings)

    tiers = [np.bincount(draft.log.items[view], minlength=len(item_ids)) > 0 for view in (in_train, in_refit)]
    numbers, all_ids = number_catalogue(item_ids, tiers, catalogue)
    log = replace(draft.log, items=numbers[draft.log.items])
    repeats, top_n = repeat_share(log.keep(in_train)), settings.protocol == "random-per-user"
    rules = Rules(
        exclude_seen=repeats < _RARE_REPEATS if settings.exclude_seen == "auto" else settings.exclude_seen,
        top_n=top_n,
        chronological=draft.clock is not None and not top_n,
        synthetic=facts.synthetic,
        actions=record["actions"],
        reading=facts.reading,
        sessionize=record["settings"],
    )
    split = Split(log, draft.part, draft.is_input, is_case, in_train, in_refit, all_ids, user_ids.to_list(), rules)
    if hold_nothing:
        return split, {}
    if held_out is not None:
        split = replace(split, impressions=number_impressions(held_out, draft, all_ids, user_ids))

    summary: dict[str, Any] = {
        "synthetic": facts.synthetic,
        "protocol": settings.protocol,
        "events": facts.events,
    } | describe(split)
    known_users = log.users is not None and (log.users >= 0).mean() > 0.5
    who = (log.users, user_ids) if log.users is not None and known_users else (draft.owners, owner_ids)
    return split, summary | {
        "repeats": round(repeats, 6),
        "tied_times": record["tied_times"],
        "ties_shuffled": record["ties_shuffled"],
        "blank_ids": record["blank_ids"],
        "exclude_seen": rules.exclude_seen,
        "grouping": record["grouping"],
        "rows_read": facts.rows_read,
        "dropped": {"ingest": facts.dropped, "sessionize": record["dropped"], "split": dict(draft.dropped)},
        "unreadable_values": facts.unreadable_values,
        "unused_columns": facts.unused_columns,
        "warnings": doubts(split, summary["test_cases"], *who),
    }


def _filtered(sessions: Sessions, settings: SplitSettings) -> Draft:
    part = np.zeros(len(sessions.log), np.int8) if sessions.parts is None else sessions.parts.copy()
    draft = Draft(sessions.log, sessions.is_input, sessions.is_target, part, sessions.clock, sessions.owners, Counter())
    if settings.filter_first:
        kept, draft.dropped = apply_filters(draft.log, np.ones(len(draft.log), bool), settings)
        if not kept.any():
            raise InputError(f"The filters leave no events. Rows dropped: {dict(draft.dropped)}.")
        draft.keep(kept)
    return draft


def _refuse_empty(draft: Draft, is_case: np.ndarray, in_train: np.ndarray, settings: SplitSettings) -> None:
    learnable = in_train & (draft.log.count_before(in_train & draft.is_input) > 0)
    for name, mask in ("training", learnable), ("test", draft.part == TEST), ("validation", draft.part == VALID):
        if not (mask & is_case).any():
            dropped = f" The filters dropped rows: {dict(draft.dropped)}." if draft.dropped else ""
            raise InputError(
                f"The {settings.protocol} split leaves no {name} cases among {len(draft.log):,} events in "
                f"{len(draft.owners):,} sequences; a case is an event with an earlier one in its sequence.{dropped} "
                "Check the sessionize settings, the filters, split.test and split.valid."
            )
