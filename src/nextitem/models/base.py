"""What every model is."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, get_type_hints

import numpy as np
from pydantic import PositiveInt

from nextitem.base.settings import Need, Settings
from nextitem.base.storage import Arrays
from nextitem.data.customers import rebuy_share
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.evidence import Evidence, Namer, of_losses, removal_losses
from nextitem.models.inputs import Inputs, Sizes


class Range(NamedTuple):
    """The values of a numeric setting that tuning may try. For any other setting, give a list of choices.

    Args:
        low: The smallest value.
        high: The largest value.
        log: Whether to sample on a logarithmic scale.
    """

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Profile:
    """Measured properties of the training events: all that a default may depend on.

    Args:
        cases: The number of training cases, each a history with its next item.
        items: The number of items.
        history: The median length of a case's history.
        top_n: Whether the task is to find all of a user's held-out items, and not the next one.
        repeats: The share of events on an item that their customer has met on an earlier day.
        basket_size: The mean number of events that share a time.
        has_goal: Whether only some actions are targets.
        is_timed: Whether the events have times, and keep their order.
        new_items: The share of validation targets that are in the catalogue, but have no training event.
    """

    cases: int
    items: int
    history: float
    top_n: bool
    repeats: float = 0
    basket_size: float = 1
    has_goal: bool = False
    is_timed: bool = False
    new_items: float = 0

    @classmethod
    def of(cls, view: View) -> Self:
        """Measure a view.

        Args:
            view: The training events.
        """
        log, rules = view.log, view.rules
        return cls(
            cases=len(view.cases),
            items=view.items,
            history=float(np.median(view.cases.lengths)),
            top_n=rules.top_n,
            repeats=rebuy_share(log) if "times" in view.signals else 0,
            basket_size=len(log) / int(log.opens_set.sum()) if rules.ties == "set" else 1,
            has_goal=not set(rules.actions) <= set(rules.sessionize.get("target_actions", rules.actions)),
            is_timed="times" in view.signals,
            new_items=view.new_item_share,
        )

    @property
    def rebuys_baskets(self) -> bool:
        """Whether customers order several items at a time, and come back for the same ones."""
        return self.basket_size >= 2 and self.repeats >= 0.05

    @property
    def is_sparse(self) -> bool:
        """Whether an item has under 100 cases on average. With more, its id has learned what its content could add."""
        return self.cases < 100 * self.items

    @property
    def needs_new_items(self) -> bool:
        """Whether lists would miss much without the items that have content alone."""
        return self.new_items >= 0.02

    @property
    def has_returns(self) -> bool:
        """Whether customers come back to their items on later days."""
        return self.repeats >= 0.02

    @property
    def baselines(self) -> list[str]:
        """The simple rules that a shop would try first on such a log."""
        if self.rebuys_baskets:
            return ["bestsellers", "buy-again"]
        if not self.is_timed:
            return []
        if self.has_goal or self.has_returns:
            return ["bestsellers", "recently-viewed", "buy-again"]
        return ["bestsellers", "recently-viewed"]

    @property
    def long_histories(self) -> bool:
        """Whether the median history has more than 16 events."""
        return self.history > 16

    @property
    def shortfall(self) -> float:
        """A small log needs this many times the epochs, in batches this many times smaller, to get enough steps."""
        return min(6.0, max(1.0, 600_000 / self.cases) ** 0.5)

    def epochs(self, on_a_large_log: int) -> int:
        """Return a number of epochs for a log of this size.

        Args:
            on_a_large_log: The number that suits 600,000 cases or more.
        """
        return round(on_a_large_log * self.shortfall)

    def long_schedule(self, million_cases: int) -> dict[str, Any]:
        """Return `train` settings for long histories, which keep gaining for dozens of epochs, and `{}` for others.

        Args:
            million_cases: How many cases to read in all, in millions. It is kept within 5 to 40 epochs.
        """
        if not self.long_histories:
            return {}
        epochs = min(40, max(5, round(million_cases * 1e6 / self.cases)))
        return {"epochs": epochs, "negatives": 512, "patience": 10, "item_learning_rate": 0.05}


class PaperConfig(Settings):
    paper: bool = False  # take the paper's own loss and values in place of the tuned ones


class HistoryConfig(Settings):
    max_length: PositiveInt  # the latest events that are read
    for_earlier_events: ClassVar[tuple[str, ...]] = ()  # the settings that matter only before the last of those

    def needs(self) -> list[Need]:
        return [*super().needs(), Need(self.for_earlier_events, "a `max_length` above 1", self.max_length > 1)]


class Model(ABC):
    """The base of every model. A subclass implements `score`, and `learn` if it has anything to learn.

    It declares its settings by annotating `config` with their class, and lists in `stored` the arrays to save.

    Args:
        config: The model's settings.
        sizes: The numbers of `items`, `actions` and `users` that it knows.
    """

    config: Settings
    name: ClassVar[str]  # in params.yaml and for --model
    citation: ClassVar[str]
    search_space: ClassVar[dict[str, Range | list[Any]]] = {}
    requires: ClassVar[frozenset[str]] = frozenset()  # `vectors`, `taxonomy`, `graph`, `vilbert` or `sources`
    optional: ClassVar[tuple[str, ...]] = ()  # the features that `fit` gives it where the dataset has their input
    embedding: ClassVar[dict[str, Any]] = {}  # the `embed` settings with which `fit` makes what it requires
    graph_defaults: ClassVar[dict[str, Any]] = {}  # and the `graph` settings
    takes_content: ClassVar[bool] = False
    has_only_tables: ClassVar[bool] = False  # so that the settings for dense layers have no effect
    resumable: ClassVar[bool] = True  # its parameters keep their places when a view adds items
    paper: ClassVar[dict[str, Any]] = {}  # the defaults under `paper: true`
    stored: ClassVar[tuple[str, ...]] = ()  # the array attributes that `learn` sets

    def __init__(self, config: Settings, sizes: Sizes) -> None:
        super().__init__()
        self.config = config
        self.sizes = sizes
        self.names: dict[str, list[str]] = {}  # of whatever `explain` mentions besides items; saved with the model

    @property
    def reads(self) -> set[str]:
        """Which of a query's `times`, `actions` and `ratings` can change the scores."""
        return set()

    @classmethod
    def config_class(cls) -> type[Settings]:
        """Return the class with which `config` is annotated."""
        declaring = next(base for base in cls.__mro__ if "config" in inspect.get_annotations(base))
        return get_type_hints(declaring)["config"]

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        """Return the defaults that depend on the data. Those of the trainer go under the key `train`.

        Args:
            profile: The size and shape of the training events.
        """
        return {}

    @classmethod
    def data_needs(cls, view: View) -> list[Need]:
        """Return the settings that have an effect only on some data, so that training can warn of them.

        Args:
            view: The training events.
        """
        return []

    def learn(self, inputs: Inputs) -> None:  # noqa: B027 (a model that only descends gradients needs none)
        """Count, solve or copy whatever needs no gradient descent.

        Args:
            inputs: The training events and the items' features.
        """

    @abstractmethod
    def score(self, queries: Queries, out: np.ndarray) -> None:
        """Score every item for each query. A higher score ranks first.

        Args:
            queries: The histories, of which none is empty.
            out: The array to fill, float32 [items, queries]. Items come first because a matrix product of that shape
                keeps its small operand in cache.
        """

    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        """Return the evidence for an item's score. By default it is what the score loses without each earlier item.

        Args:
            query: A single query, whose log holds its history alone.
            item: The number of the recommended item.
            name: Gives the title or id for an item's number.
        """
        return of_losses(removal_losses(self.score, self.sizes.items, query, item), name)

    def state(self) -> Arrays:
        """Return the arrays to save, by name. By default they are the attributes listed in `stored`."""
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: Arrays) -> None:
        """Take up saved arrays, in place of `learn`.

        Args:
            state: What `state` returned.
        """
        for name in self.stored:
            setattr(self, name, state[name])
