"""The base of a model that builds on other runs, its sources."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.base import Model, Profile
from nextitem.models.inputs import Inputs
from nextitem.models.saved import Trained


class Validation(NamedTuple):
    """What an ensemble learns from. No source had seen these cases when it made its lists."""

    cases: Queries
    rankings: Sequence[Arrays]  # each source's `items`, `scores` and `ranks`, the best source first
    monitor: str  # the name of the metric
    metric: Callable[[Ragged], np.ndarray]  # for each case, from the ranks of its targets
    times: np.ndarray | None = None  # of each case's targets, to put the cases in order


class Holdout(NamedTuple):
    """The validation cases that an ensemble did not learn from, and how it ranks their targets."""

    rows: np.ndarray
    ranks: np.ndarray
    loss: float
    record: dict[str, Any]  # for the manifest


class Ensemble(Model):
    requires = frozenset({"sources"})

    @classmethod
    def needed_sources(cls, profile: Profile) -> Collection[str]:
        """The models that stay sources whatever validation says, since they answer queries that it does not ask."""
        return ()

    @abstractmethod
    def learn_from(
        self, sources: Sequence[Trained], inputs: Inputs, validation: Validation, needed: Collection[str], seed: int
    ) -> Holdout:
        """Learn how to combine the sources, of which the best comes first. `inputs` are those of the train view.

        `needed` is what `needed_sources` gave for that view.
        """

    @abstractmethod
    def assemble(self, sources: Sequence[Trained], inputs: Inputs) -> np.ndarray:
        """Take in the sources, which were trained on the view of `inputs`. Return the items that remain unknown."""
