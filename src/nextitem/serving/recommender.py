"""The public face of a trained model: users' ids in, users' ids out."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, Unpack, overload

import numpy as np

from nextitem.base.errors import InputError, some
from nextitem.base.settings import SECOND
from nextitem.base.storage import read_json
from nextitem.data.customers import Customers
from nextitem.data.log import Log
from nextitem.data.model_files import METRICS
from nextitem.data.queries import Queries
from nextitem.models.saved import Trained
from nextitem.ranking.ranks import Ranking
from nextitem.ranking.rules import RuleSettings
from nextitem.serving.business_rules import BusinessRules, RuleBook
from nextitem.serving.histories import Actions, Histories, Id, Ratings, Times, as_list, to_log
from nextitem.serving.id_numbers import IdNumbers
from nextitem.serving.query_warnings import UnknownItemWarning as UnknownItemWarning
from nextitem.serving.query_warnings import warn

if TYPE_CHECKING:
    from nextitem.serving.frames import Frame

Events = TypeVar("Events", bound="Frame")
FALLBACK = "popularity"


class Recommendation(NamedTuple):
    """One entry of a list.

    Attributes:
        item: The item's id, as text.
        score: Higher is better. Scores compare within one list, and are not probabilities.
        source: The model's name, or "popularity" for a query with no known item.

    Example:
        >>> item, score, source = model.recommend(["p17"])[0]
    """

    item: str
    score: float
    source: str


class Recommender:
    """A trained model that answers queries in the ids of your own log. `nextitem.fit` and `nextitem.load` give one.

    Args:
        folder: A saved model. Prefer `nextitem.load`, which is safe while the folder is being replaced.

    Attributes:
        name: The kind of model, such as "cascade".
        items: The items' ids, as text.
        users: The users' ids, as text. It is empty for a log without users.
        metrics: The figures on the test set, by names such as "recall@20". It is empty for a project's models,
            whose figures lie in the project's `metrics/`.

    Example:
        >>> model = nextitem.load("model")
        >>> model.recommend(["p17", "p4"], k=10)
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.trained = trained = Trained.load(Path(folder))
        self.name = trained.name
        self.items = trained.item_ids
        self.users = trained.user_ids
        self.rules = trained.rules
        metrics_file = Path(folder, METRICS)
        self.metrics: dict[str, Any] = read_json(metrics_file) if metrics_file.exists() else {}
        self.numbers = IdNumbers((item, number) for number, item in enumerate(self.items))
        for number in trained.blank:
            del self.numbers[self.items[number]]
        self._rule_book = RuleBook(trained, self.numbers)

    @overload
    def recommend(
        self,
        items: Events,
        k: int = 20,
        *,
        columns: Mapping[str, Any] | None = None,
        **rules: Unpack[BusinessRules],
    ) -> Events: ...

    @overload
    def recommend(
        self, items: Iterable[Id] = (), k: int = 20, user: Id | None = None, **options: Any
    ) -> list[Recommendation]: ...

    def recommend(  # type: ignore[misc]  # the options of the second form are those below
        self,
        items: Any = (),
        k: int = 20,
        user: Id | None = None,
        *,
        actions: Actions | None = None,
        ratings: Ratings | None = None,
        times: Times | None = None,
        columns: Mapping[str, Any] | None = None,
        **rules: Unpack[BusinessRules],
    ) -> Any:
        """Give the best next items for one history, or for each session or user of a DataFrame.

        Args:
            items: Item ids, oldest first. Or a polars or pandas DataFrame of events, which is read and cut into
                sessions as the training log was.
            k: The length of each list.
            user: A user's id. That user's saved history goes before the items.
            actions: An action, or None, for each item.
            ratings: A rating, or None, for each item.
            times: A datetime, ISO text or seconds since 1970 for each item. By default they have just happened.
            columns: For a DataFrame, the `columns` settings that differ from those of training.
            **rules: The `BusinessRules`, such as `allowed`, `exclude_actions` and `where`.

        Returns:
            For ids, a list of `Recommendation`, best first. For a DataFrame, one of the same library with the
            columns `query`, `rank`, `item`, `score` and `source`.

        Example:
            >>> model.recommend(["p17", "p4"], k=10, actions=["view", "cart"])
            >>> model.recommend(todays_events, k=10)
        """
        if hasattr(type(items), "columns"):
            from nextitem.serving.files import recommend_frame  # here, since a query of ids needs no polars

            if user is not None or actions is not None or ratings is not None or times is not None:
                raise InputError("A DataFrame gives its users, actions, ratings and times as columns.")
            return recommend_frame(self, items, k, columns, **rules)
        if columns is not None:
            raise InputError("`columns` belongs to a DataFrame of events.")
        return self.lists(self._one(items, user, (actions, ratings, times), rules), k)[0]

    def recommend_many(
        self,
        sessions: Iterable[Iterable[Id]] | None = None,
        k: int = 20,
        users: Iterable[Id | None] | None = None,
        *,
        actions: Iterable[Actions] | None = None,
        ratings: Iterable[Ratings] | None = None,
        times: Iterable[Times] | None = None,
        **rules: Unpack[BusinessRules],
    ) -> list[list[Recommendation]]:
        """Give a list for each session, each user, or each pair of them. This is much faster than one at a time.

        Args:
            sessions: The item ids of each session, oldest first.
            k: The length of each list.
            users: A user's id, or None, for each query.
            actions: For each session, an action or None for each item.
            ratings: For each session, a rating or None for each item.
            times: For each session, a time for each item.
            **rules: The `BusinessRules`, such as `allowed`, `exclude_actions` and `where`.

        Example:
            >>> first, second = model.recommend_many(users=["u9", "u12"])
        """
        histories = self.histories(sessions, users, actions, ratings, times)
        return self.lists(self.queries(histories, **rules), k)

    def similar(self, item: Id, k: int = 20, **rules: Unpack[BusinessRules]) -> list[Recommendation]:
        """Give the other items that the model puts first for someone who has seen this one alone.

        Args:
            item: An item's id.
            k: The length of the list.
            **rules: The `BusinessRules`, such as `allowed`, `exclude_actions` and `where`.

        Example:
            >>> model.similar("p17", k=5)
        """
        rules["exclude_seen"] = True
        return self.recommend_many([[item]], k, **rules)[0]

    def explain(
        self,
        items: Iterable[Id] = (),
        k: int = 3,
        user: Id | None = None,
        *,
        target: Id | None = None,
        actions: Actions | None = None,
        ratings: Ratings | None = None,
        times: Times | None = None,
        **rules: Unpack[BusinessRules],
    ) -> list[dict[str, Any]]:
        """Give the best items, each with the evidence for it.

        Args:
            items: Item ids, oldest first.
            k: How many of the best items to explain.
            user: A user's id. That user's saved history goes before the items.
            target: Explain this item, in place of the best ones.
            actions: An action, or None, for each item.
            ratings: A rating, or None, for each item.
            times: A datetime, ISO text or seconds since 1970 for each item. By default they have just happened.
            **rules: The `BusinessRules`, such as `allowed`, `exclude_actions` and `where`.

        Returns:
            For each item, a dictionary with `rank`, `item`, `title`, `score` and `evidence`.

        Example:
            >>> model.explain(["p17", "p4"], target="p8")[0]["evidence"]
        """
        from nextitem.serving.explanations import explain

        number = None if target is None else self.numbers.find(str(target))
        if number == -1:
            raise InputError(f"The model does not know the item {str(target)!r}.")
        query = self._one(items, user, (actions, ratings, times), rules)
        return explain(self.trained, query, _length(k), number)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model and its metrics, for `nextitem.load` and the commands.

        Args:
            folder: It is made if need be. A model in it is replaced in one step, and other files stay.

        Example:
            >>> nextitem.fit(events).save("model")
        """
        from nextitem.serving.model_folder import save_model

        save_model(self.trained, self.metrics, Path(folder))

    # The methods from here on serve the package's own commands and stages. They are not public.

    def with_stock(self, ids: Iterable[Id]) -> Self:
        """The same model, with `ids` as the default of the rule `allowed`. It spares each query a look at them all."""
        stocked = copy(self)
        stocked.trained = replace(self.trained, retired=self._rule_book.barred(RuleSettings(), ids))
        stocked._rule_book = RuleBook(stocked.trained, self.numbers)
        return stocked

    def number_users(self, names: Iterable[str | None]) -> np.ndarray:
        return self._user_numbers.find_all(names)

    def queries(self, histories: Histories, **rules: Unpack[BusinessRules]) -> Queries:
        """One query for each sequence, in the model's numbers and without the ids that it does not know."""
        used = self.trained.model.reads | ({"actions"} if rules.get("exclude_actions") is not None else set())
        if ignored := [name for name in histories.given if name not in used]:
            warn(f"This {self.name} model does not score by {' or '.join(ignored)}.", UserWarning)
        log = histories.log
        ids = histories.ids
        known = self.numbers.find_all(ids)
        numbers = known[log.items]
        if (numbers < 0).any():
            skipped = some(ids[code] for code in np.unique(log.items[numbers < 0]))
            warn(f"Skipped ids that the model does not know: {skipped}.")
        log = replace(self._timed(log), items=numbers).keep(numbers >= 0)
        if empty := np.count_nonzero(log.lengths == 0):
            subject = "The query has" if len(log.lengths) == 1 else f"{empty:,} of {len(log.lengths):,} queries have"
            warn(f"{subject} no known id, so the most popular items are given.")
        return self._rule_book.apply(replace(Queries.whole(log), customers=self._customers), histories, known, rules)

    @cached_property
    def _customers(self) -> Customers | None:
        """Where each user is one sequence, that is what came before the events of a table of queries."""
        histories = self.trained.histories
        if self.trained.customers or histories.times is None or self.rules.top_n:
            return self.trained.customers
        return Customers.of_records(histories)

    def rank(self, queries: Queries, k: int) -> Ranking:
        return self.trained.ranker.rank(queries, _length(k))

    def lists(self, queries: Queries, k: int) -> list[list[Recommendation]]:
        ranking = self.rank(queries, k)
        sources = [FALLBACK if fallback else self.name for fallback in ranking.fallback]
        return [
            [Recommendation(self.items[item], score, source) for item, score in zip(*row, strict=True) if item >= 0]
            for source, *row in zip(sources, ranking.items.tolist(), ranking.scores.tolist(), strict=True)
        ]

    def _one(self, items: Iterable[Id], user: Id | None, details: tuple[Any, ...], rules: BusinessRules) -> Queries:
        lists = [None if values is None else [values] for values in details]
        return self.queries(self.histories([items], [user], *lists), **rules)

    def histories(self, sessions: Any, users: Any, *details: Any) -> Histories:
        """`details` are the actions, the ratings and the times."""
        names = [] if users is None else [None if user is None else str(user) for user in as_list(users, "`users`")]
        histories = to_log(self.rules, [()] * len(names) if sessions is None else sessions, *details)
        if users is not None and len(names) != len(histories.log.lengths):
            raise InputError(f"There are {len(histories.log.lengths):,} sessions, but {len(names):,} users.")
        return self._with_users(histories, names) if any(name is not None for name in names) else histories

    def _timed(self, log: Log) -> Log:
        """Events that come without times happen a minute apart, after all that the model has seen."""
        if log.times is not None or self.trained.last_time is None:
            return log
        steps = np.arange(len(log)) - log.spread(log.offsets[:-1]) + 1
        return replace(log, times=self.trained.last_time + 60 * SECOND * steps)

    @cached_property
    def _user_numbers(self) -> IdNumbers:
        return IdNumbers((user, number) for number, user in enumerate(self.users))

    def _with_users(self, histories: Histories, names: list[str | None]) -> Histories:
        """Each known user's saved history, and after it the items that were given."""
        if not self.users:
            raise InputError("This model was trained on events without user ids. Give it items.")
        users = self.number_users(names)
        if unknown := [name for name, user in zip(names, users, strict=True) if name is not None and user < 0]:
            warn(f"The model does not know the users {some(unknown)}.")
        log = histories.log
        ids = histories.ids
        saved = self.trained.histories.take(users)
        items, codes = np.unique(saved.items, return_inverse=True)
        joined = replace(saved, items=(codes + len(ids)).astype(np.int32), users=users).followed_by(self._timed(log))
        return histories._replace(log=joined, ids=ids + [self.items[item] for item in items])


def _length(k: int) -> int:
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    return k
