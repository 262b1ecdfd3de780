"""A dataset cut into train, validation and test, and the two views that may be learned from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nextitem.base.storage import read_arrays, read_json, read_manifest, write_arrays, write_json, write_manifest
from nextitem.data.arrays import NO_ITEMS, Ragged, changes, offsets_of, run_offsets
from nextitem.data.customers import Customers
from nextitem.data.impressions import Impressions
from nextitem.data.labels import Labels
from nextitem.data.log import Log
from nextitem.data.met import Met
from nextitem.data.queries import Queries
from nextitem.data.seen import NOTHING_SEEN, Seen

TRAIN, VALID, TEST = 0, 1, 2

ViewName = Literal["train", "refit"]  # `refit` is train plus validation
VIEWS: tuple[ViewName, ...] = ("train", "refit")
CONTENT = "content"  # the folder of a split with the items and triples that features may be built from
_QUESTIONS = {
    "ordered": "Which item comes next?",
    "set": "Which items come next? Events with one time, such as an order's lines, are predicted together.",
    "basket": "Which item completes this basket? Each is predicted from a random part of its basket.",
}


@dataclass(frozen=True)
class Rules:
    """What a dataset decides for every model on it. A saved model carries a copy."""

    exclude_seen: bool
    top_n: bool  # a query has all of a user's held-out items as its targets, not just the next one
    chronological: bool  # sequences are stored oldest first
    synthetic: bool
    actions: list[str]
    reading: dict[str, Any]  # the `columns` settings, for queries that come as a table
    sessionize: dict[str, Any]
    # Events with one time may have no order. Then each `set` is one case, or each sequence is one `basket`.
    ties: Literal["ordered", "set", "basket"] = "ordered"
    seen_by_user: bool = False  # `exclude_seen` covers all of a user's events, and not only the query's

    @property
    def question(self) -> str:
        """What the figures are about."""
        if self.top_n:
            return "Which other items will this user choose?"
        return _QUESTIONS[self.ties]


@dataclass(frozen=True)
class Split:
    log: Log
    part: np.ndarray  # TRAIN, VALID or TEST; never falls within a sequence
    is_input: np.ndarray
    is_case: np.ndarray  # a target with at least one earlier input
    in_train: np.ndarray  # what each view may learn from, after the filters
    in_refit: np.ndarray
    item_ids: list[str]  # the whole catalogue: items of the train view, then those that refit adds, then the rest
    user_ids: list[str]
    rules: Rules
    impressions: Impressions | None = None  # where given, they are the held-out cases
    titles: Sequence[str | None] = ()  # one for each item, or none at all
    unread: Seen = NOTHING_SEEN  # what users met in the events that are not in `log`
    retired: np.ndarray = field(default_factory=NO_ITEMS.copy)  # items that have left the catalogue
    undescribed: np.ndarray = field(default_factory=NO_ITEMS.copy)  # the last items, which only test events name
    # For business rules alone, since they tell of test events too.
    met: Met | None = None
    labels: Labels | None = None

    @property
    def as_sets(self) -> bool:
        return self.rules.ties == "set"

    @property
    def describable_ids(self) -> list[str]:
        """The items that a model or a feature may know of."""
        return self.item_ids[: len(self.item_ids) - len(self.undescribed)]

    @cached_property
    def fingerprint(self) -> str:
        learned = np.packbits([self.in_train, self.in_refit]).tobytes()
        return sha256("\0".join(self.item_ids).encode() + learned).hexdigest()

    def view(self, name: ViewName, cold_items: bool = False) -> View:
        return View(self, name, cold_items or self.impressions is not None)

    def cases(self, part: int, known: int, blank: np.ndarray = NO_ITEMS) -> Queries:
        """The cases of a held-out part, for a model that knows the first `known` items, except the `blank` ones."""
        readable = self._readable(known, blank)
        if self.impressions:
            return self.impressions.queries(part, self.log, readable)
        cases = self.queries(self.is_case & (self.part == part), readable, together=True)
        return replace(cases, customers=self.customers(known, blank, part))

    def customers(self, known: int, blank: np.ndarray, last_part: int = VALID) -> Customers | None:
        """What such a model can read of each user's sessions, where users have several and their order is known."""
        users = self.log.users
        if users is None or self.rules.top_n or np.bincount(users + 1)[1:].max(initial=0) < 2:
            return None
        return Customers.of(self.log.keep(self._readable(known, blank) & (self.part <= last_part)))

    def histories(self, known: int, blank: np.ndarray) -> Log:
        """For each user, what such a model can read of their latest sequence before test."""
        log = self.log.keep(self._readable(known, blank) & (self.part != TEST))
        return log.latest(NO_ITEMS if log.users is None else log.users, self.known_users)

    @cached_property
    def known_users(self) -> int:
        """The users with an event before test come first."""
        if self.log.users is None:
            return 0
        return int(self.log.users[self.log.count(self.part != TEST) > 0].max(initial=-1)) + 1

    def before_test(self) -> Split:
        """Without the last sequences, which lie wholly in test. Their number would otherwise steer random draws."""
        sequences = int(np.flatnonzero(self.log.count(self.part != TEST))[-1]) + 1
        events: Any = slice(self.log.offsets[sequences])
        log = self.log.select(events, self.log.offsets[: sequences + 1])
        flags = {name: getattr(self, name)[events] for name in ("part", "is_input", "is_case", "in_train", "in_refit")}
        return replace(self, log=replace(log, users=None if log.users is None else log.users[:sequences]), **flags)

    def seen(self, known: int) -> tuple[Ragged, Ragged]:
        """For each user, the first `known` items that they met before test, and those that they met in test."""
        before = Seen.of(self.log.keep(self.part != TEST)) + self.unread
        in_test = Seen.of(self.log.keep(self.part == TEST))
        return before.by_user(len(self.user_ids), known), in_test.by_user(len(self.user_ids), known)

    def _readable(self, known: int, blank: np.ndarray) -> np.ndarray:
        return self.is_input & (self.log.items < known) & ~np.isin(self.log.items, blank)

    def queries(self, is_case: np.ndarray, readable: np.ndarray, together: bool = False) -> Queries:
        """A query for each case. With `together`, one for each set, or under a top-N protocol for each sequence."""
        events = np.flatnonzero(is_case)
        sequences = self.log.sequences[events]
        ends = self.log.set_starts()[events] if self.as_sets else events
        targets = Ragged.singles(self.log.items[events])
        if together and (self.as_sets or self.rules.top_n):
            targets = Ragged(run_offsets(changes(sequences if self.rules.top_n else ends)), targets.values)
            ends, sequences = ends[targets.offsets[:-1]], sequences[targets.offsets[:-1]]
        return Queries(self.log.keep(readable), sequences, offsets_of(readable)[ends], targets)

    def save(self, folder: Path) -> None:
        flags = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        arrays = vars(self.log) | flags
        for part in self.unread, self.impressions, self.met, self.labels:
            arrays |= part.arrays() if part else {}
        write_arrays(folder / "events.safetensors", arrays)
        write_json(folder / "items.json", self.item_ids)
        write_json(folder / "users.json", self.user_ids)
        write_json(folder / "titles.json", self.titles)
        write_manifest(folder / "rules.json", asdict(self.rules))

    @classmethod
    def load(cls, folder: Path) -> Split:
        rules = Rules(**read_manifest(folder / "rules.json"))
        arrays = read_arrays(folder / "events.safetensors")
        items, users, titles = (read_json(folder / f"{name}.json") for name in ("items", "users", "titles"))
        log, impressions = Log.pop_from(arrays), Impressions.pop_from(arrays)
        parts = {"unread": Seen.pop_from(arrays), "met": Met.pop_from(arrays), "labels": Labels.pop_from(arrays)}
        fields: dict[str, Any] = {"item_ids": items, "user_ids": users, "titles": titles, **parts, **arrays}
        return cls(log, rules=rules, impressions=impressions, **fields)


class View:
    """The events that a model or an embedding may learn from."""

    def __init__(self, split: Split, name: ViewName, cold_items: bool) -> None:
        self._split = split = split.before_test()
        self._mask = split.in_train if name == "train" else split.in_refit
        self.name = name
        self.rules = split.rules
        self.log = split.log.keep(self._mask)
        self.popularity = np.bincount(self.log.items, minlength=len(split.describable_ids) * cold_items)
        self.items = len(self.popularity)  # the items seen in this view come first in the catalogue
        self.item_ids = split.item_ids[: self.items]
        self.user_ids = split.user_ids
        self.users = split.known_users

    @property
    def signals(self) -> set[str]:
        """Which of `times`, `actions` and `ratings` the events have."""
        has = {
            "times": self.log.times is not None and self.rules.chronological,
            "actions": len(self.rules.actions) > 1,
            "ratings": self.log.ratings is not None,
        }
        return {name for name in has if has[name]}

    @property
    def new_item_share(self) -> float:
        """The share of validation targets that content may describe, and that have no event in this view."""
        split = self._split
        targets = split.log.items[split.is_case & (split.part == VALID)]
        is_new = np.append(self.popularity, 0)[np.minimum(targets, self.items)] == 0
        return float((is_new & (targets < len(split.describable_ids))).sum() / max(1, len(targets)))

    @cached_property
    def cases(self) -> Queries:
        """Every prefix, with its next item."""
        split = self._split
        readable = self._mask & split.is_input
        return split.queries(
            self._mask & split.is_case & (split.log.count_earlier(readable, split.as_sets) > 0), readable
        )

    @cached_property
    def interactions(self) -> Queries:
        """The cases, and each sequence's first event as one with no history: for models that know who is asking."""
        split = self._split
        opens = (split.log.count_earlier(split.is_input, split.as_sets) == 0) & (
            "target_actions" not in self.rules.sessionize
        )
        return split.queries(self._mask & (split.is_case | opens), self._mask & split.is_input)
