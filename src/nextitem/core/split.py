"""A dataset cut into train, validation and test, and the two views that may be learned from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nextitem.core.arrays import NO_ITEMS, Ragged, changes, offsets_of, run_offsets
from nextitem.core.impressions import Impressions
from nextitem.core.log import Log
from nextitem.core.queries import Queries
from nextitem.core.storage import read_arrays, read_json, read_manifest, write_arrays, write_json, write_manifest

TRAIN, VALID, TEST = 0, 1, 2

ViewName = Literal["train", "refit"]  # `refit` is train plus validation
VIEWS: tuple[ViewName, ...] = ("train", "refit")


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


@dataclass(frozen=True)
class Split:
    log: Log
    part: np.ndarray  # TRAIN, VALID or TEST; never falls within a sequence
    is_input: np.ndarray
    is_case: np.ndarray  # a target with at least one input before it
    in_train: np.ndarray  # what each view may learn from, after the filters
    in_refit: np.ndarray
    item_ids: list[str]  # the whole catalogue: items of the train view, then those that refit adds, then the rest
    user_ids: list[str]
    rules: Rules
    impressions: Impressions | None = None  # where given, they are the held-out cases
    titles: Sequence[str | None] = ()  # one for each item, or none at all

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
        return self.queries(self.is_case & (self.part == part), readable, self.rules.top_n)

    def histories(self, known: int, blank: np.ndarray) -> Log:
        """For each user, what such a model can read of their latest sequence before test."""
        log = self.log.keep(self._readable(known, blank) & (self.part != TEST))
        return replace(log, times=None).latest(NO_ITEMS if log.users is None else log.users, len(self.user_ids))

    def _readable(self, known: int, blank: np.ndarray) -> np.ndarray:
        return self.is_input & (self.log.items < known) & ~np.isin(self.log.items, blank)

    def queries(self, is_case: np.ndarray, readable: np.ndarray, one_per_sequence: bool = False) -> Queries:
        events = np.flatnonzero(is_case)
        sequences = self.log.sequences[events]
        targets = Ragged.singles(self.log.items[events])
        if one_per_sequence:
            targets = Ragged(run_offsets(changes(sequences)), targets.values)
            events, sequences = events[targets.offsets[:-1]], sequences[targets.offsets[:-1]]
        return Queries(self.log.keep(readable), sequences, offsets_of(readable)[events], targets)

    def save(self, folder: Path) -> None:
        flags = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        write_arrays(
            folder / "events.safetensors",
            vars(self.log) | flags | (self.impressions.arrays() if self.impressions else {}),
        )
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
        return cls(log, **arrays, item_ids=items, user_ids=users, rules=rules, impressions=impressions, titles=titles)


class View:
    """The events that a model or an embedding may learn from."""

    def __init__(self, split: Split, name: ViewName, cold_items: bool) -> None:
        self._split = split
        self._mask = split.in_train if name == "train" else split.in_refit
        self.name = name
        self.rules = split.rules
        self.log = split.log.keep(self._mask)
        self.popularity = np.bincount(self.log.items, minlength=len(split.item_ids) * cold_items)
        self.items = len(self.popularity)  # the items seen in this view come first in the catalogue
        self.item_ids = split.item_ids[: self.items]
        self.user_ids = split.user_ids
        self.users = len(split.user_ids)

    @cached_property
    def cases(self) -> Queries:
        """Every prefix, with its next item."""
        split = self._split
        readable = self._mask & split.is_input
        return split.queries(self._mask & split.is_case & (split.log.count_before(readable) > 0), readable)

    @cached_property
    def interactions(self) -> Queries:
        """The cases, and each sequence's first event as one with no history: for models that know who is asking."""
        split = self._split
        opens = (split.log.count_before(split.is_input) == 0) & ("target_actions" not in self.rules.sessionize)
        return split.queries(self._mask & (split.is_case | opens), self._mask & split.is_input)
