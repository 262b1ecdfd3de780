"""POP: the items with the most training events, whatever the history."""

import numpy as np

from nextitem.data.queries import Queries
from nextitem.models.base import Model
from nextitem.models.inputs import Inputs


class Pop(Model):
    name = "pop"
    citation = "A baseline of Hidasi et al., Session-based Recommendations with Recurrent Neural Networks, ICLR 2016"
    stored = ("counts",)

    def learn(self, inputs: Inputs) -> None:
        self.counts = inputs.view.popularity.astype(np.float32)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        out[:] = self.counts[:, None]
