"""The sessionize stage: group the events into sequences, and order them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some, unknown
from nextitem.base.settings import Values, microseconds
from nextitem.base.storage import staged_folder
from nextitem.data.arrays import changes, distinct_pairs, offsets_of, ranges, run_offsets, stable_order
from nextitem.data.log import Log
from nextitem.data.seen import NOTHING_SEEN, Seen
from nextitem.datasets.content import ITEM_COLUMNS
from nextitem.datasets.tables import Facts
from nextitem.prepare.dislikes import resolve_dislikes
from nextitem.prepare.foreign_ids import refuse_foreign_ids
from nextitem.prepare.ordering import shuffle_ties_by_id, sort_events
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.settings import SessionizeSettings
from nextitem.prepare.ties import (
    EventHashes,
    are_single_baskets,
    has_returning_customers,
    once_in_each_set,
)
from nextitem.prepare.vocabulary import encode

NEEDS_COLUMN = {
    "gap": "time",
    "window": "time",
    "max_user_events": "user",
    "input_actions": "action",
    "target_actions": "action",
    "negative_actions": "action",
    "min_rating": "rating",
}
_NO_IDS = pl.Series(dtype=pl.String)


def sessionize(tables_folder: Path, values: Values | None, out: Path) -> None:
    facts = Facts.load(tables_folder)
    events = pl.scan_parquet(tables_folder / "events.parquet", glob=False)
    settings = resolve_dislikes(events, SessionizeSettings.parse("sessionize", facts.sessionize, values))
    if both := set(settings.negative_actions) & set(settings.target_actions or ()):
        raise InputError(f"sessionize.target_actions and sessionize.negative_actions both name {some(sorted(both))}.")
    if not {"time", "position"} & set(events.collect_schema().names()):
        for name in "drop_duplicates", "seed":
            if getattr(settings, name):
                raise InputError(f"sessionize.{name} needs a time or position column, and the events have neither.")
    if facts.own_log:
        refuse_foreign_ids(events, settings)
    sessions = make_sessions(events, settings, facts.own_log and not facts.reading.get("file_order"))
    if not (tables_folder / ITEM_COLUMNS).exists():
        sessions = replace(sessions, table_rows=None)
    record = sessions.record
    for name in (*(settings.input_actions or ()), *(settings.target_actions or ()), *settings.negative_actions):
        if name not in record["actions"]:
            raise unknown("action", name, record["actions"])
    if not len(sessions.log):
        raise InputError(f"The sessionize settings leave no events. Rows dropped: {record['dropped']}.")
    with staged_folder(out) as draft:
        sessions.save(draft)
    notes.info("%s sequences: %s.", f"{len(sessions.owners):,}", record["grouping"])
    if record["blank_ids"]:
        notes.warning("%s rows have a blank id. Each stands alone, and gives no case.", f"{record['blank_ids']:,}")
    if record["ties_shuffled"]:
        notes.info("Events at equal times were listed by item id, so they are ordered by a seeded hash instead.")
    for reason, rows in record["dropped"].items():
        notes.info("Dropped %s rows: %s.", f"{rows:,}", reason)


@dataclass
class _Sequences:
    """Rows of the events table in their new order. `first` marks those that start a sequence."""

    rows: np.ndarray
    first: np.ndarray
    dropped: dict[str, int]

    def drop(self, unwanted: np.ndarray, reason: str) -> None:
        if unwanted.any():
            self.dropped[reason] = int(unwanted.sum())
            self.rows, self.first = self.rows[~unwanted], changes(np.cumsum(self.first, dtype=np.int32)[~unwanted])


def make_sessions(events: pl.LazyFrame, settings: SessionizeSettings, unordered_ties: bool = False) -> Sessions:
    """Columns are fetched as they are needed, so that the whole table is never in memory.

    With `unordered_ties`, events with one time have no order unless a position gives them one.
    """
    present = events.collect_schema().names()
    unordered_ties = unordered_ties and "time" in present and "position" not in present

    def column(name: str) -> pl.Series:
        return events.select(name).collect().to_series()

    def numeric(name: str) -> np.ndarray | None:
        return column(name).to_physical().to_numpy() if name in present else None

    for name, needs in NEEDS_COLUMN.items():
        if getattr(settings, name) and needs not in present:
            raise InputError(f"sessionize.{name} needs a {needs} column, and the events have none.")
    with ThreadPoolExecutor(1) as beside:
        coming = beside.submit(lambda: encode(column("item")))
        users, user_ids = encode(column("user")) if "user" in present else (None, _NO_IDS)
        owners, owner_ids, grouping = _owners(column, present, settings, users, user_ids)
        items, item_ids = coming.result()
    actions, action_names = _actions(column("action")) if "action" in present else (None, [])
    times, positions = numeric("time"), numeric("position")
    may_switch = unordered_ties and settings.by == "auto" and "session" in present
    if (
        may_switch
        and times is not None
        and users is not None
        and has_returning_customers(np.where(owners < len(owner_ids), owners, -1), users, times)
    ):
        settings = settings.model_copy(update={"by": "user"})
        owners, owner_ids, grouping = _owners(column, present, settings, users, user_ids)
        grouping += ", since each session is a single basket"
    keys = [] if times is None else [times]
    if positions is not None:
        keys.append(pl.Series(positions).rank("dense").to_numpy() if positions.dtype.kind == "f" else positions)

    is_input, is_target = (
        np.ones(len(items), bool) if names is None or actions is None else _has_action(actions, action_names, names)
        for names in (settings.input_actions, settings.target_actions)
    )
    kept = _Sequences(np.arange(len(items), dtype=np.int32), np.zeros(len(items), bool), {})
    if settings.negative_actions and actions is not None:
        is_negative = _has_action(actions, action_names, settings.negative_actions)
        is_target &= ~is_negative
        if settings.input_actions is None:
            is_input &= ~is_negative
    kept.drop(~(is_input | is_target), "the action is neither an input nor a target")
    ratings = numeric("rating")
    if settings.min_rating and ratings is not None:
        kept.drop(ratings[kept.rows] < settings.min_rating, "the rating is below sessionize.min_rating")
    if "is_target" in present:
        is_target &= column("is_target").to_numpy()
    if settings.window and times is not None:
        kept.drop(times[kept.rows] <= times.max() - microseconds(settings.window), "older than sessionize.window")

    events_by_row = Log(np.arange(0), items, actions, ratings, times)
    parts = numeric("part")
    kept.rows, opens = sort_events(kept.rows, owners, keys)
    tied_share = 1 - opens.mean() if len(opens) else 0
    hashes = EventHashes(events_by_row, item_ids, owners, owner_ids) if unordered_ties else None
    shuffled = not hashes and shuffle_ties_by_id(kept.rows, opens, owners, items, item_ids, settings.seed)
    ties = "ordered"
    if hashes and times is not None and tied_share:
        hashes.shuffle(kept.rows, opens, parts, settings.seed)
        ties = "basket" if are_single_baskets(np.where(owners < len(owner_ids), owners, -1), times) else "set"
    del opens
    kept.first = changes(owners[kept.rows])
    if settings.gap and times is not None:
        kept.first[1:] |= np.diff(times[kept.rows]) > microseconds(settings.gap)
        grouping += f", cut after {settings.gap} idle"
    if settings.row_gap:
        kept.first[1:] |= np.abs(np.diff(kept.rows)) > settings.row_gap
        grouping += f", cut at a gap of over {settings.row_gap:,} rows"
    _drop_repeats(kept, settings, keys, [items] if actions is None else [items, actions])

    rows, offsets = _oldest_first(kept, times, hashes)
    first_rows = rows[offsets[:-1]]
    sequence_users = None if users is None or not len(rows) else np.maximum.reduceat(users[rows], offsets[:-1])
    log = replace(events_by_row, users=sequence_users).select(rows, offsets)
    sequence_owners = np.where(owners[first_rows] < len(owner_ids), owners[first_rows], -1)
    record = {
        "settings": settings.model_dump(mode="json", exclude_defaults=True),
        "actions": action_names,
        "grouping": grouping,
        "dropped": kept.dropped,
        "blank_ids": int((sequence_owners < 0).sum()),
        "tied_times": round(tied_share, 6),
        "ties_shuffled": shuffled,
        "ties": ties,
    }
    return Sessions(
        log=log,
        is_input=is_input[rows],
        is_target=is_target[rows] if ties == "ordered" else once_in_each_set(log, is_target[rows]),
        owners=sequence_owners,
        item_ids=item_ids,
        user_ids=user_ids,
        owner_ids=owner_ids,
        record=record,
        rows=None if keys else rows,
        parts=None if parts is None else parts[rows],
        table_rows=rows,
        unread=_unread(events_by_row, users, rows, log),
        unread_by_owner=_dropped_pairs(np.where(owners < len(owner_ids), owners, -1), items, rows),
    )


def _actions(names: pl.Series) -> tuple[np.ndarray, list[str]]:
    vocabulary = names.unique().drop_nulls().cast(pl.String).sort().to_list()
    if len(vocabulary) > 10_000:
        raise InputError(
            f"The action column has {len(vocabulary):,} values. If it holds no actions, set columns.action=none."
        )
    return names.cast(pl.Enum(vocabulary)).to_physical().cast(pl.Int16).fill_null(-1).to_numpy(), vocabulary


def _has_action(actions: np.ndarray, vocabulary: list[str], names: tuple[str, ...]) -> np.ndarray:
    return np.array([name in names for name in vocabulary] + [False])[actions]


def _owners(
    column: Callable[[str], pl.Series],
    present: list[str],
    settings: SessionizeSettings,
    users: np.ndarray | None,
    user_ids: pl.Series,
) -> tuple[np.ndarray, pl.Series, str]:
    """A number for each row's session or user. A row with a blank id gets a number of its own, past the ids."""
    by = settings.by if settings.by != "auto" else "session" if "session" in present else "user"
    if by not in present:
        raise InputError(f"sessionize.by is {by}, but the events have no {by} ids.")
    owners, ids = (users, user_ids) if by == "user" and users is not None else encode(column("session"))
    grouping = f"one per {by} id"
    if by == "session" and users is not None and _numbered_per_user(owners, users):
        owners, ids = encode(column("user").fill_null("") + "/" + column("session"))
        grouping = "one per user and session id, since users share session ids"
    blank = owners < 0
    return np.where(blank, len(ids) + np.cumsum(blank, dtype=np.int32) - 1, owners), ids, grouping


def _numbered_per_user(sessions: np.ndarray, users: np.ndarray) -> bool:
    """Whether session ids start again for each user. A few shared ones are just people who switch accounts."""
    both = (sessions >= 0) & (users >= 0)
    sessions, users = sessions[both], users[both]
    one_user = np.zeros(sessions.max(initial=0) + 1, np.int32)
    one_user[sessions] = users
    return bool((one_user[sessions] != users).sum() > 0.05 * len(users))


def _drop_repeats(
    kept: _Sequences, settings: SessionizeSettings, keys: list[np.ndarray], what: list[np.ndarray]
) -> None:
    if settings.drop_duplicates and keys:
        new_moment = kept.first | changes(*(key[kept.rows] for key in keys))
        places = np.flatnonzero(~new_moment | np.append(~new_moment[1:], False))
        ties = pl.DataFrame([np.cumsum(new_moment[places]), *(column[kept.rows[places]] for column in what)])
        duplicate = np.zeros(len(kept.rows), bool)
        duplicate[places] = ties.select(~pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        kept.drop(duplicate, "exact duplicates")
    if settings.collapse_repeats:
        kept.drop(~(kept.first | changes(*(column[kept.rows] for column in what))), "consecutive repeats")


def _oldest_first(
    kept: _Sequences, times: np.ndarray | None, hashes: EventHashes | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with their sequences in the order in which those start, and the sequences' offsets."""
    offsets = run_offsets(kept.first)
    first_rows = kept.rows[offsets[:-1]]
    order = np.arange(len(first_rows)) if hashes is None else stable_order(hashes.keys(first_rows))
    order = order[stable_order((first_rows if times is None else times[first_rows])[order])]
    lengths = np.diff(offsets)[order]
    return kept.rows[ranges(offsets[order], lengths)], offsets_of(lengths)


def _unread(events: Log, users: np.ndarray | None, rows: np.ndarray, log: Log) -> Seen:
    """The rows that the log lacks, or has in a session of another user."""
    if users is None or log.users is None:
        return NOTHING_SEEN
    is_unread = users >= 0
    is_unread[rows] &= users[rows] != log.spread(log.users)
    return Seen(*distinct_pairs(users[is_unread], events.items[is_unread]))


def _dropped_pairs(owners: np.ndarray, items: np.ndarray, rows: np.ndarray) -> Seen:
    is_dropped = owners >= 0
    is_dropped[rows] = False
    return Seen(owners[is_dropped], items[is_dropped])
