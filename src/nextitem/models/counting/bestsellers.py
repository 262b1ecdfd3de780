"""Recent bestsellers: the same list for everyone."""

import numpy as np
from pydantic import PositiveFloat

from nextitem.base.settings import Settings
from nextitem.data.queries import Queries
from nextitem.models.base import Model, Range
from nextitem.models.counting.goals import are_goals, goal_actions, recent_counts
from nextitem.models.counting.visits import background
from nextitem.models.inputs import Inputs


class BestsellerConfig(Settings):
    half_life: PositiveFloat = 0.05  # a sale counts half once this share of the log's span has passed


class Bestsellers(Model):
    name = "bestsellers"
    config: BestsellerConfig
    citation = "A shop's usual baseline: the items with the most target events lately"
    search_space = {"half_life": Range(0.005, 1, log=True)}
    stored = ("shares", "goal_actions")

    def learn(self, inputs: Inputs) -> None:
        view = inputs.view
        self.goal_actions = goal_actions(view.rules)
        recent = recent_counts(view, are_goals(view.log, self.goal_actions), self.config.half_life)
        self.shares = recent / 2 + background(view.popularity)  # below 1, so that they can break others' ties

    def score(self, queries: Queries, out: np.ndarray) -> None:
        out[:] = self.shares[:, None]
