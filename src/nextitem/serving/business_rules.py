"""Business rules: from the users' ids and words to the items that each query may be given."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, reduce
from typing import TypedDict

import numpy as np

from nextitem.base.errors import InputError, some, unknown
from nextitem.data.arrays import Ragged
from nextitem.data.labels import Labels
from nextitem.data.queries import Queries
from nextitem.models.saved import Trained
from nextitem.ranking.categories import Categories, CategoryQueries
from nextitem.ranking.rules import RuleSettings
from nextitem.serving.histories import Histories, Id, as_list
from nextitem.serving.id_numbers import IdNumbers
from nextitem.serving.query_warnings import warn

_MOST_NAMED = 50  # values of an attribute, in an error


class BusinessRules(TypedDict, total=False):
    """The keywords that every query of a `Recommender` takes. A list obeys all that are given.

    Attributes:
        exclude: Leave out these ids.
        allowed: Recommend only these ids, such as those in stock.
        exclude_seen: Leave out every item of the query and of its user.
        exclude_actions: Leave out the items that the query or its user has met with any of these actions.
        where: For each attribute, or `category`, the value or values of which an item must have one.
        same_category: Keep to the category of the query's latest item.
        max_per_category: The most items that a list may have from one category.

    Example:
        >>> model.recommend(user="u9", exclude_actions=["order"], where={"brand": "acme"}, max_per_category=3)
    """

    exclude: Iterable[Id] | None
    allowed: Iterable[Id] | None
    exclude_seen: bool
    exclude_actions: Iterable[str] | None
    where: Mapping[str, Id | Iterable[Id]] | None
    same_category: bool
    max_per_category: int | None


class RuleBook:
    """What a saved model knows that rules need."""

    def __init__(self, trained: Trained, numbers: IdNumbers) -> None:
        self.trained = trained
        self.numbers = numbers

    def apply(self, queries: Queries, histories: Histories, known: np.ndarray, given: BusinessRules) -> Queries:
        """`known` has the model's number for each id of the histories, or -1."""
        rules = _parse(given)
        lists = [*self._seen(histories, known, rules.exclude_seen), *self._met(histories, known, rules.exclude_actions)]
        excluded = reduce(Ragged.followed_by, lists) if lists else None
        queries = replace(queries, excluded=excluded, barred=self.barred(rules, given.get("allowed")))
        if not (rules.same_category or rules.max_per_category):
            return queries
        categories = self._categories
        if rules.same_category and (lacking := np.count_nonzero(categories.of_latest(queries) < 0)):
            subject = "The query has" if len(queries) == 1 else f"{lacking:,} of {len(queries):,} queries have"
            warn(f"{subject} no latest item with a category, so any category is given.", UserWarning)
        return CategoryQueries(
            **vars(queries),
            categories=categories,
            same_category=rules.same_category,
            max_per_category=rules.max_per_category,
        )

    def _seen(self, histories: Histories, known: np.ndarray, asked: bool) -> list[Ragged]:
        """The items of each query's own events, read or not, and those of all of its user's events."""
        trained = self.trained
        if not (asked or trained.rules.exclude_seen):
            return []
        logs = [log for log in (histories.log, histories.unread) if log is not None]
        lists = [_numbered(Ragged(log.offsets, log.items), known) for log in logs]
        users = histories.log.users
        if users is not None and (asked or trained.rules.seen_by_user):
            lists.append(trained.seen.take_or_empty(users))
        # Unless asked, a list is what evaluation measured, and that may hold the user's test items.
        if users is not None and asked:
            lists.append(trained.seen_in_test.take_or_empty(users))
        return lists

    def _met(self, histories: Histories, known: np.ndarray, actions: tuple[str, ...]) -> list[Ragged]:
        if not actions:
            return []
        saved = self.trained.met
        rules = self.trained.rules
        valid = {*(saved.names if saved else rules.actions), *rules.sessionize.get("negative_actions", ())}
        valid.update(name for met, _ in histories.met for name in met.names)
        for name in actions:
            if name not in valid:
                raise unknown("action", name, valid)
        lists = [_numbered(met.with_actions(rows, actions), known) for met, rows in histories.met]
        users = histories.log.users
        if users is None or not (users >= 0).any():
            return lists
        if saved is None:
            raise _too_old("the actions of its users' earlier sessions")
        return [*lists, saved.with_actions(users, actions)]

    def barred(self, rules: RuleSettings, allowed: Iterable[Id] | None) -> np.ndarray:
        """The items that no query may be given."""
        if allowed is None and not rules.exclude and not rules.where:
            return self.trained.retired
        is_open = np.full(len(self.trained.item_ids), allowed is None)
        if allowed is None:
            is_open[self.trained.retired] = False
        else:  # a stock list is newer than the catalogue that the model was trained with
            is_open[self._allowed(allowed)] = True
        is_open[self._find(rules.exclude, "These ids to leave out have no effect")] = False
        for attribute, values in rules.where.items():
            is_open &= self._having(attribute, values)
        is_open[self.trained.blank] = False
        if not is_open.any():
            raise InputError("No item that the model knows passes all of the rules.")
        return np.flatnonzero(~is_open)

    def _allowed(self, allowed: Iterable[Id]) -> np.ndarray:
        names = [str(item) for item in as_list(allowed, "`allowed`")]
        if not any(self.numbers.find(name) >= 0 for name in names):
            raise InputError(f"The model knows none of the allowed items: {some(names) or 'the list is empty'}.")
        return self._find(names, "These allowed items cannot be recommended")

    def _find(self, names: list[str] | tuple[str, ...], consequence: str) -> np.ndarray:
        numbers = self.numbers.find_all(names)
        if absent := [names[place] for place in np.flatnonzero(numbers < 0)]:
            warn(f"{consequence}, since the model does not know them: {some(absent)}.")
        return numbers[numbers >= 0]

    def _having(self, attribute: str, values: tuple[str, ...]) -> np.ndarray:
        """Whether each item has any of these values."""
        labels = self._labels
        name = "_".join(attribute.casefold().split())  # as ingest names a column
        name = attribute if attribute in labels.values else name
        if name not in labels.values:
            raise unknown("attribute", attribute, labels.values)
        places = [place for value in values for place in _places(name, value, labels.values[name])]
        has_value = np.zeros(len(labels.categories), bool)
        has_value[labels.members.take(np.array(places)).values] = True
        return has_value[: len(self.trained.item_ids)]

    @property
    def _labels(self) -> Labels:
        if self.trained.labels is None:
            raise _too_old("its items' categories and attributes")
        return self.trained.labels

    @cached_property
    def _categories(self) -> Categories:
        of_items = self._labels.categories[: len(self.trained.item_ids)]
        if not (of_items >= 0).any():
            raise InputError(
                "This model's items have no categories. Name their column with columns.taxonomy, and fit it once more. "
                f"Their attributes: {some(self._labels.values, _MOST_NAMED) or '(none)'}."
            )
        return Categories(of_items)


def _parse(given: BusinessRules) -> RuleSettings:
    values = {name: value for name, value in given.items() if value is not None and name != "allowed"}
    if (exclude := given.get("exclude")) is not None:
        values["exclude"] = [str(item) for item in as_list(exclude, "`exclude`")]
    for name in values.keys() - RuleSettings.model_fields.keys():
        raise unknown("rule", name, BusinessRules.__annotations__)
    return RuleSettings.parse("rules", values)


def _numbered(lists: Ragged, known: np.ndarray) -> Ragged:
    """In the model's numbers, without the items that it does not know."""
    numbers = known[lists.values]
    return Ragged(np.append(0, np.cumsum(numbers >= 0))[lists.offsets], numbers[numbers >= 0])


def _places(attribute: str, value: str, places: dict[str, int]) -> list[int]:
    """Of the value as it is spelt, or else of all its spellings in another case."""
    if value in places:
        return [places[value]]
    wanted = value.strip().casefold()
    if found := [place for name, place in places.items() if name.casefold() in (wanted, wanted.removesuffix(".0"))]:
        return found
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(value, places, n=1))
    raise InputError(f"Unknown {attribute} {value!r}.{hint} Choose from: {some(places, _MOST_NAMED)}.")


def _too_old(what: str) -> InputError:
    return InputError(f"This model was saved by an earlier nextitem, without {what}. Fit it once more for this rule.")
