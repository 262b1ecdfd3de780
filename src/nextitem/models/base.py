"""What every model is."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, get_type_hints

import numpy as np

from nextitem.base.settings import Settings
from nextitem.base.storage import Arrays
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.evidence import Evidence, Namer, of_losses, removal_losses
from nextitem.models.inputs import Inputs, Sizes


class Range(NamedTuple):
    """The values of a numeric setting that are worth trying. A list gives the choices for any other."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Profile:
    """Measured properties of the training events: all that a default may depend on."""

    cases: int
    items: int
    history: float  # the median length of a case's prefix
    top_n: bool  # the task is all of a user's held-out items, not the next one

    @classmethod
    def of(cls, view: View) -> Profile:
        return cls(len(view.cases), view.items, float(np.median(view.cases.lengths)), view.rules.top_n)

    @property
    def long_histories(self) -> bool:
        return self.history > 16

    @property
    def shortfall(self) -> float:
        """A small log needs this many times the epochs, in batches this many times smaller, to get enough steps."""
        return min(6.0, max(1.0, 600_000 / self.cases) ** 0.5)

    def epochs(self, on_a_large_log: int) -> int:
        return round(on_a_large_log * self.shortfall)

    def long_schedule(self, million_cases: int) -> dict[str, Any]:
        """Long histories keep gaining for dozens of epochs, so they get a budget of cases to read. Others get {}."""
        if not self.long_histories:
            return {}
        epochs = min(40, max(5, round(million_cases * 1e6 / self.cases)))
        return {"epochs": epochs, "negatives": 512, "patience": 10, "item_learning_rate": 0.05}


class PaperConfig(Settings):
    paper: bool = False  # take the paper's own loss and values in place of the tuned ones


class Model(ABC):
    """A subclass declares its settings by annotating `config` with their class."""

    config: Settings
    name: ClassVar[str]  # in params.yaml and for --model
    citation: ClassVar[str]
    search_space: ClassVar[dict[str, Range | list[Any]]] = {}
    requires: ClassVar[frozenset[str]] = frozenset()  # `vectors`, `taxonomy`, `graph`, `vilbert` or `sources`
    optional: ClassVar[tuple[str, ...]] = ()  # the features that `fit` gives it where the dataset has their input
    embedding: ClassVar[dict[str, Any]] = {}  # the `embed` settings with which `fit` makes what it requires
    graph_defaults: ClassVar[dict[str, Any]] = {}  # and the `graph` settings
    takes_content: ClassVar[bool] = False
    resumable: ClassVar[bool] = True  # its parameters keep their places when a view adds items
    paper: ClassVar[dict[str, Any]] = {}  # the defaults under `paper: true`
    stored: ClassVar[tuple[str, ...]] = ()  # the array attributes that `learn` sets

    def __init__(self, config: Settings, sizes: Sizes) -> None:
        super().__init__()
        self.config = config
        self.sizes = sizes
        self.names: dict[str, list[str]] = {}  # of whatever `explain` mentions besides items; saved with the model

    @classmethod
    def config_class(cls) -> type[Settings]:
        declaring = next(base for base in cls.__mro__ if "config" in inspect.get_annotations(base))
        return get_type_hints(declaring)["config"]

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        """Defaults that depend on the data. Those of the trainer go under `train`."""
        return {}

    def learn(self, inputs: Inputs) -> None:  # noqa: B027 (a model that only descends gradients needs none)
        """Count, solve or copy whatever needs no gradient descent."""

    @abstractmethod
    def score(self, queries: Queries, out: np.ndarray) -> None:
        """Fill `out`, float32 [items, queries]. No history is empty.

        Items come first because a matrix product of that shape keeps its small operand in cache.
        """

    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        """`query` is a single one, and its log holds its history alone."""
        return of_losses(removal_losses(self.score, self.sizes.items, query, item), name)

    def state(self) -> Arrays:
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: Arrays) -> None:
        for name in self.stored:
            setattr(self, name, state[name])
