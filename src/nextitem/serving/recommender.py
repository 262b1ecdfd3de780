"""The public face of a trained model: users' ids in, users' ids out."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextitem.core.arrays import changes, offsets_of
from nextitem.core.errors import InputError, some
from nextitem.core.log import Log
from nextitem.core.queries import Queries
from nextitem.evaluation.ranking import Ranking
from nextitem.models.parts.saved import Trained

FALLBACK = "popularity"

Id = str | int


class Recommendation(NamedTuple):
    item: str
    score: float
    source: str  # the model's name, or "popularity" for a query with no known item


class UnknownItemWarning(UserWarning):
    pass


class Recommender:
    def __init__(self, folder: str | PathLike[str]) -> None:
        trained = Trained.load(Path(folder))
        self.name = trained.name
        self.items = trained.item_ids
        self.users = trained.user_ids
        self.rules = trained.rules
        self._histories = trained.histories
        self._numbers = {item: number for number, item in enumerate(self.items)}
        for number in trained.blank:
            del self._numbers[self.items[number]]
        self._ranker = trained.ranker

    def recommend(self, items: Iterable[Id] = (), k: int = 20, user: Id | None = None) -> list[Recommendation]:
        """The k best next items after these, which are given oldest first. A known user's saved history goes first."""
        return self.recommend_many([items], k, [user])[0]

    def recommend_many(
        self, sessions: Iterable[Iterable[Id]] | None = None, k: int = 20, users: Iterable[Id | None] | None = None
    ) -> list[list[Recommendation]]:
        """A list for each session, each user, or each pair of them. Much faster than asking one at a time."""
        if isinstance(users, str):
            raise TypeError(f"`users` is a list of ids, such as [{users!r}], not a string.")
        names = [] if users is None else [None if user is None else str(user) for user in users]
        histories = []
        for session in [()] * len(names) if sessions is None else sessions:
            if isinstance(session, str):
                raise TypeError(f"A session is a list of ids, such as [{session!r}], not a string.")
            histories.append([str(item) for item in session])
        if users is not None and len(names) != len(histories):
            raise InputError(f"There are {len(histories):,} sessions, but {len(names):,} users.")
        log, ids = self.number(histories)
        if any(name is not None for name in names):
            log, ids = self._with_users(log, ids, names)
        ranking = self.rank(log, ids, k)
        sources = [FALLBACK if fallback else self.name for fallback in ranking.fallback]
        return [
            [Recommendation(self.items[item], score, source) for item, score in zip(*row, strict=True) if item >= 0]
            for source, *row in zip(sources, ranking.items.tolist(), ranking.scores.tolist(), strict=True)
        ]

    def number_users(self, names: Iterable[str | None]) -> np.ndarray:
        return np.array([self._user_numbers.get(name, -1) for name in names], np.int32)

    @cached_property
    def _user_numbers(self) -> dict[str | None, int]:
        return {user: number for number, user in enumerate(self.users)}

    def _with_users(self, log: Log, ids: list[str], names: list[str | None]) -> tuple[Log, list[str]]:
        """Each known user's saved history, and after it the items that were given."""
        if not self.users:
            raise InputError("This model was trained on events without user ids. Give it items.")
        users = self.number_users(names)
        if strangers := [name for name, user in zip(names, users, strict=True) if name is not None and user < 0]:
            warnings.warn(f"The model does not know the users {some(strangers)}.", UnknownItemWarning, stacklevel=4)
        saved = self._histories.take(users)
        items, codes = np.unique(saved.items, return_inverse=True)
        joined = replace(saved, items=(codes + len(ids)).astype(np.int32), users=users).followed_by(log)
        return joined, ids + [self.items[item] for item in items]

    def number(self, histories: list[list[str]]) -> tuple[Log, list[str]]:
        """The histories as a log whose items index the list beside it, after the preprocessing that needs no times."""
        codes: dict[str, int] = {}
        items = np.array([codes.setdefault(item, len(codes)) for row in histories for item in row], np.int32)
        log = Log(offsets_of(np.array([len(row) for row in histories], np.int64)), items)
        if self.rules.sessionize.get("collapse_repeats"):
            log = log.keep(changes(log.sequences, log.items))
        return log, list(codes)

    def rank(self, log: Log, ids: list[str], k: int) -> Ranking:
        """Rank for each sequence of a log whose items index `ids`."""
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        numbers = np.array([self._numbers.get(item, -1) for item in ids], np.int32)[log.items]
        if (numbers < 0).any():
            skipped = some(ids[code] for code in np.unique(log.items[numbers < 0]))
            warnings.warn(f"Skipped ids that the model does not know: {skipped}.", UnknownItemWarning, stacklevel=4)
        queries = Queries.whole(replace(log, items=numbers).keep(numbers >= 0))
        if empty := np.count_nonzero(queries.lengths == 0):
            subject = "The query has" if len(queries) == 1 else f"{empty:,} of {len(queries):,} queries have"
            message = f"{subject} no known id, so the most popular items are given."
            warnings.warn(message, UnknownItemWarning, stacklevel=4)
        return self._ranker.rank(queries, k)
