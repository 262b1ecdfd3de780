"""S-POP: the session's own most frequent items, and after them the most popular."""

import numpy as np
from pydantic import PositiveInt

from nextitem.base.settings import Settings
from nextitem.data.queries import Queries
from nextitem.models.base import Model
from nextitem.models.inputs import Inputs


class Config(Settings):
    max_length: PositiveInt = 200


class SessionPop(Model):
    config: Config
    name = "s-pop"
    citation = "A baseline of Hidasi et al., Session-based Recommendations with Recurrent Neural Networks, ICLR 2016"
    stored = ("shares",)

    def learn(self, inputs: Inputs) -> None:
        counts = inputs.view.popularity
        self.shares = (counts / (2 * counts.max())).astype(np.float32)  # below 1, so that they only break ties

    def score(self, queries: Queries, out: np.ndarray) -> None:
        history, _ = queries.recent(self.config.max_length)
        out[:] = self.shares[:, None]
        np.add.at(out, (history.values, history.owners), 1)
