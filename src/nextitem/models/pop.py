"""POP: the items with the most training events, whatever the history."""

import numpy as np

from nextitem.core.queries import Queries
from nextitem.models.parts.base import Model
from nextitem.models.parts.inputs import Inputs


class Pop(Model):
    citation = "A baseline of Hidasi et al., Session-based Recommendations with Recurrent Neural Networks, ICLR 2016"
    stored = ("counts",)

    def learn(self, inputs: Inputs) -> None:
        self.counts = inputs.view.popularity.astype(np.float32)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        out[:] = self.counts[:, None]
