"""The public face of a trained model: users' ids in, users' ids out."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextitem.base.errors import InputError, some
from nextitem.data.arrays import Ragged
from nextitem.data.log import Log
from nextitem.data.queries import Queries
from nextitem.models.saved import Trained
from nextitem.ranking.ranks import Ranking
from nextitem.serving.histories import Actions, Histories, Id, Ratings, as_list, to_log
from nextitem.serving.id_numbers import IdNumbers

FALLBACK = "popularity"


class Recommendation(NamedTuple):
    item: str
    score: float
    source: str  # the model's name, or "popularity" for a query with no known item


class UnknownItemWarning(UserWarning):
    pass


def _warn(message: str) -> None:
    warnings.warn(message, UnknownItemWarning, stacklevel=5)


class Recommender:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self.trained = trained = Trained.load(Path(folder))
        self.name = trained.name
        self.items = trained.item_ids
        self.users = trained.user_ids
        self.rules = trained.rules
        self.numbers = IdNumbers((item, number) for number, item in enumerate(self.items))
        for number in trained.blank:
            del self.numbers[self.items[number]]

    def recommend(
        self,
        items: Iterable[Id] = (),
        k: int = 20,
        user: Id | None = None,
        *,
        actions: Actions | None = None,
        ratings: Ratings | None = None,
        exclude_seen: bool = False,
        allowed: Iterable[Id] | None = None,
    ) -> list[Recommendation]:
        """The k best next items after these, which are given oldest first. A known user's saved history goes first.

        `actions` and `ratings` have a value, or None, for each item. `allowed` limits what may be recommended.
        """
        return self._lists(self._one(items, user, actions, ratings, exclude_seen, allowed), k)[0]

    def recommend_many(
        self,
        sessions: Iterable[Iterable[Id]] | None = None,
        k: int = 20,
        users: Iterable[Id | None] | None = None,
        *,
        actions: Iterable[Actions] | None = None,
        ratings: Iterable[Ratings] | None = None,
        exclude_seen: bool = False,
        allowed: Iterable[Id] | None = None,
    ) -> list[list[Recommendation]]:
        """A list for each session, each user, or each pair of them. Much faster than asking one at a time."""
        return self._lists(self.queries(self._log(sessions, users, actions, ratings), exclude_seen, allowed), k)

    def similar(self, item: Id, k: int = 20, *, allowed: Iterable[Id] | None = None) -> list[Recommendation]:
        """The other items that the model puts first for someone who has seen this one alone."""
        return self.recommend([item], k, exclude_seen=True, allowed=allowed)

    def explain(
        self,
        items: Iterable[Id] = (),
        k: int = 3,
        user: Id | None = None,
        *,
        target: Id | None = None,
        actions: Actions | None = None,
        ratings: Ratings | None = None,
        exclude_seen: bool = False,
        allowed: Iterable[Id] | None = None,
    ) -> list[dict[str, Any]]:
        """The k best items, or the target alone, each with the evidence for it."""
        from nextitem.serving.explanations import explain

        number = None if target is None else self.numbers.find(str(target))
        if number == -1:
            raise InputError(f"The model does not know the item {str(target)!r}.")
        query = self._one(items, user, actions, ratings, exclude_seen, allowed)
        return explain(self.trained, query, _length(k), number)

    def number_users(self, names: Iterable[str | None]) -> np.ndarray:
        return self._user_numbers.find_all(names)

    def queries(self, histories: Histories, exclude_seen: bool = False, allowed: Iterable[Id] | None = None) -> Queries:
        """One for each sequence."""
        log, ids, unread = histories
        known = self.numbers.find_all(ids)
        numbers = known[log.items]
        met = log if unread is None else log.followed_by(unread)
        met = replace(met, items=known[met.items]).keep(known[met.items] >= 0)
        if (numbers < 0).any():
            skipped = some(ids[code] for code in np.unique(log.items[numbers < 0]))
            _warn(f"Skipped ids that the model does not know: {skipped}.")
        log = replace(log, items=numbers).keep(numbers >= 0)
        if empty := np.count_nonzero(log.lengths == 0):
            subject = "The query has" if len(log.lengths) == 1 else f"{empty:,} of {len(log.lengths):,} queries have"
            _warn(f"{subject} no known id, so the most popular items are given.")
        # A stock list is newer than the catalogue that the model was trained with.
        barred = self.trained.retired if allowed is None else self._barred(allowed)
        return replace(Queries.whole(log), excluded=self._seen(met, exclude_seen), barred=barred)

    def _seen(self, met: Log, asked: bool) -> Ragged | None:
        """The items of each query's own events, read or not, and those of all of its user's events."""
        if not (asked or self.rules.exclude_seen):
            return None
        seen = Ragged(met.offsets, met.items)
        if met.users is None or not (asked or self.rules.seen_by_user):
            return seen
        # Unless asked, a list is what evaluation measured, and that may hold the user's test items.
        seen = seen.followed_by(self.trained.seen.take_or_empty(met.users))
        return seen.followed_by(self.trained.seen_in_test.take_or_empty(met.users)) if asked else seen

    def rank(self, queries: Queries, k: int) -> Ranking:
        return self.trained.ranker.rank(queries, _length(k))

    def _barred(self, allowed: Iterable[Id]) -> np.ndarray:
        names, barred = [str(item) for item in as_list(allowed, "`allowed`")], np.ones(len(self.items), bool)
        numbers = self.numbers.find_all(names)
        barred[numbers[numbers >= 0]] = False
        if barred.all():
            raise InputError(f"The model knows none of the allowed items: {some(names) or 'the list is empty'}.")
        if strangers := [name for name, number in zip(names, numbers, strict=True) if number < 0]:
            _warn(f"These allowed items cannot be recommended, since the model does not know them: {some(strangers)}.")
        return np.flatnonzero(barred)

    def _lists(self, queries: Queries, k: int) -> list[list[Recommendation]]:
        ranking = self.rank(queries, k)
        sources = [FALLBACK if fallback else self.name for fallback in ranking.fallback]
        return [
            [Recommendation(self.items[item], score, source) for item, score in zip(*row, strict=True) if item >= 0]
            for source, *row in zip(sources, ranking.items.tolist(), ranking.scores.tolist(), strict=True)
        ]

    def _one(
        self, items: Iterable[Id], user: Id | None, actions: Actions | None, ratings: Ratings | None, *filters: Any
    ) -> Queries:
        details = [None if values is None else [values] for values in (actions, ratings)]
        return self.queries(self._log([items], [user], *details), *filters)

    def _log(self, sessions: Any, users: Any, *details: Any) -> Histories:
        names = [] if users is None else [None if user is None else str(user) for user in as_list(users, "`users`")]
        histories = to_log(self.rules, [()] * len(names) if sessions is None else sessions, *details)
        if users is not None and len(names) != len(histories.log.lengths):
            raise InputError(f"There are {len(histories.log.lengths):,} sessions, but {len(names):,} users.")
        return self._with_users(histories, names) if any(name is not None for name in names) else histories

    @cached_property
    def _user_numbers(self) -> IdNumbers:
        return IdNumbers((user, number) for number, user in enumerate(self.users))

    def _with_users(self, histories: Histories, names: list[str | None]) -> Histories:
        """Each known user's saved history, and after it the items that were given."""
        if not self.users:
            raise InputError("This model was trained on events without user ids. Give it items.")
        users = self.number_users(names)
        if strangers := [name for name, user in zip(names, users, strict=True) if name is not None and user < 0]:
            _warn(f"The model does not know the users {some(strangers)}.")
        log, ids, unread = histories
        saved = self.trained.histories.take(users)
        items, codes = np.unique(saved.items, return_inverse=True)
        joined = replace(saved, items=(codes + len(ids)).astype(np.int32), users=users).followed_by(log)
        return Histories(joined, ids + [self.items[item] for item in items], unread)


def _length(k: int) -> int:
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    return k
