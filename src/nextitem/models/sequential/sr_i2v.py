"""SR-I2V: the items nearest to an intent vector, a recency-weighted mean of the session's item2vec vectors.

Chen Enhua and Fang Baofu, a session-based recommendation algorithm based on item embedding vectors (in Chinese).
Its section 2 has the intent vector, u = sum of alpha^k v_k / sum of alpha^k; the geometric weights are our choice.
The skip-gram vectors v (section 1.2) come from the embed stage.
"""

import numpy as np
from pydantic import Field, PositiveInt

from nextitem.data.arrays import unit_rows
from nextitem.data.queries import Queries
from nextitem.models.base import HistoryConfig, Model, Range
from nextitem.models.inputs import Inputs


class Config(HistoryConfig):
    alpha: float = Field(2.1, ge=1)  # each item weighs this many times the one before it
    max_length: PositiveInt = 200
    for_earlier_events = ("alpha",)


class SRI2V(Model):
    config: Config
    name = "sr-i2v"
    citation = "Chen and Fang, Session-based Recommendation Algorithm Based on Item Embedding Vectors"
    search_space = {"alpha": Range(1, 4)}
    requires = frozenset({"vectors"})
    stored = ("directions", "norms")

    def learn(self, inputs: Inputs) -> None:
        assert inputs.vectors is not None
        self.norms = np.linalg.norm(inputs.vectors, axis=1)
        self.directions = unit_rows(inputs.vectors)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        history, ages = queries.recent(self.config.max_length)
        # Weights count back from the latest item, so they cannot overflow. The cosine makes their sum irrelevant.
        weights = self.norms[history.values] * (self.config.alpha ** -ages.astype(np.float64)).astype(np.float32)
        intents = np.add.reduceat(self.directions[history.values] * weights[:, None], history.offsets[:-1])
        np.matmul(self.directions, unit_rows(intents).T, out=out)
