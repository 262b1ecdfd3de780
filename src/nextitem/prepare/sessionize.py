"""The sessionize stage: group the events into sequences, and order them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some, unknown
from nextitem.base.settings import Values
from nextitem.base.storage import staged_folder
from nextitem.data.arrays import NO_ITEMS
from nextitem.data.log import Log
from nextitem.data.seen import NOTHING_SEEN, Seen
from nextitem.datasets.content import ITEM_COLUMNS
from nextitem.datasets.tables import Facts
from nextitem.prepare.dislikes import resolve_dislikes
from nextitem.prepare.foreign_ids import refuse_foreign_ids
from nextitem.prepare.ordering import oldest_first, shuffle_ties_by_id, sort_events
from nextitem.prepare.owners import Owners, find_owners
from nextitem.prepare.selection import Selection
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.settings import SessionizeSettings
from nextitem.prepare.ties import EventHashes, are_single_baskets, has_returning_customers, once_in_each_set
from nextitem.prepare.vocabulary import encode, encode_actions

NEEDS_COLUMN = {
    "gap": "time",
    "window": "time",
    "max_user_events": "user",
    "input_actions": "action",
    "target_actions": "action",
    "negative_actions": "action",
    "min_rating": "rating",
}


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


def make_sessions(events: pl.LazyFrame, settings: SessionizeSettings, unordered_ties: bool = False) -> Sessions:
    """Columns are fetched as they are needed, so that the whole table is never in memory.

    With `unordered_ties`, events with one time have no order unless a position gives them one.
    """
    present = events.collect_schema().names()
    for name, needs in NEEDS_COLUMN.items():
        if getattr(settings, name) and needs not in present:
            raise InputError(f"sessionize.{name} needs a {needs} column, and the events have none.")
    with ThreadPoolExecutor(1) as beside:
        encoding_items = beside.submit(encode, events, "item")
        users = Owners(*encode(events, "user"), "one per user id") if "user" in present else None
        owners = find_owners(events, settings.by, users)
        items, item_ids = encoding_items.result()
    actions, action_names = encode_actions(events) if "action" in present else (None, [])
    table = Log(NO_ITEMS, items, actions, _array(events, "rating"), _array(events, "time"))  # in the order of the rows
    parts = _array(events, "part")
    ranked = events.with_columns((cs.float() & cs.matches("^position$")).rank("dense"))  # the sorts take integers
    keys = [key for key in (table.times, _array(ranked, "position")) if key is not None]

    hashes = None
    if unordered_ties and table.times is not None and "position" not in present:
        if settings.by == "auto" and users and has_returning_customers(owners.codes, users.codes, table.times):
            settings = settings.model_copy(update={"by": "user"})
            owners = replace(users, description=f"{users.description}, since each session is a single basket")
        hashes = EventHashes(table, item_ids, owners.codes, owners.ids)

    is_input, is_target = _inputs_and_targets(table, action_names, settings)
    kept = Selection(table, settings, is_input | is_target)
    if (marked := _array(events, "is_target")) is not None:
        is_target &= marked

    groups = owners.groups()
    kept.rows, opens_set = sort_events(kept.rows, groups, keys)
    tied_share = 1 - opens_set.mean() if len(opens_set) else 0
    shuffled = not hashes and shuffle_ties_by_id(kept.rows, opens_set, groups, items, item_ids, settings.seed)
    ties = "ordered"
    if hashes and table.times is not None and tied_share:
        hashes.shuffle(kept.rows, opens_set, parts, settings.seed)
        ties = "basket" if are_single_baskets(owners.codes, table.times) else "set"
    cuts = kept.cut(groups)
    kept.drop_repeats(keys)

    rows, offsets = oldest_first(kept.rows, kept.first, table.times, hashes)
    log = table.select(rows, offsets)
    unread = NOTHING_SEEN
    if users and len(rows):
        log = replace(log, users=np.maximum.reduceat(users.codes[rows], offsets[:-1]))
        unread = _unread(table, users.codes, rows, log)
    sequence_owners = owners.codes[rows[offsets[:-1]]]
    is_dropped = owners.codes >= 0
    is_dropped[rows] = False
    return Sessions(
        log=log,
        is_input=is_input[rows],
        is_target=is_target[rows] if ties == "ordered" else once_in_each_set(log, is_target[rows]),
        owners=sequence_owners,
        item_ids=item_ids,
        user_ids=users.ids if users else pl.Series(dtype=pl.String),
        owner_ids=owners.ids,
        record={
            "settings": settings.model_dump(mode="json", exclude_defaults=True),
            "actions": action_names,
            "grouping": ", ".join([owners.description, *cuts]),
            "dropped": kept.dropped,
            "blank_ids": int((sequence_owners < 0).sum()),
            "tied_times": round(tied_share, 6),
            "ties_shuffled": shuffled,
            "ties": ties,
        },
        rows=None if keys else rows,
        parts=None if parts is None else parts[rows],
        table_rows=rows,
        unread=unread,
        unread_by_owner=Seen.of_events(owners.codes, table, is_dropped),
        owner_users=_owner_users(owners, users) if users else None,
    )


def _array(events: pl.LazyFrame, name: str) -> np.ndarray | None:
    return events.select(name).collect()[name].to_physical().to_numpy() if name in events.collect_schema() else None


def _inputs_and_targets(table: Log, names: list[str], settings: SessionizeSettings) -> tuple[np.ndarray, np.ndarray]:
    if table.actions is None:
        return np.ones(len(table), bool), np.ones(len(table), bool)
    actions = [*names, None]  # the code of a blank action is -1
    is_like = np.array([action not in settings.negative_actions for action in actions])
    is_input = is_target = is_like
    if settings.input_actions is not None:
        is_input = np.array([action in settings.input_actions for action in actions])
    if settings.target_actions is not None:
        is_target = is_like & [action in settings.target_actions for action in actions]
    return is_input[table.actions], is_target[table.actions]


def _owner_users(owners: Owners, users: Owners) -> np.ndarray:
    """Each owner's user or -1, even where all its rows were dropped."""
    found = np.full(len(owners.ids) + 1, -1, users.codes.dtype)
    np.maximum.at(found, owners.codes, users.codes)
    return found[:-1]


def _unread(table: Log, users: np.ndarray, rows: np.ndarray, log: Log) -> Seen:
    """The rows that the log lacks, or has in a session of another user."""
    assert log.users is not None
    is_unread = users >= 0
    is_unread[rows] &= users[rows] != log.spread(log.users)
    return Seen.of_events(users, table, is_unread).distinct()
