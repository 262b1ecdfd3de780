"""TIFU-KNN: a customer's own items, weighted by how lately they were bought, blended with the nearest customers'."""

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse

from nextitem.base.settings import Settings
from nextitem.data.arrays import changes, offsets_of
from nextitem.data.customers import by_customer
from nextitem.data.log import Log
from nextitem.data.queries import Queries
from nextitem.models.base import Model, Range
from nextitem.models.counting.goals import visit_numbers
from nextitem.models.counting.visits import background
from nextitem.models.inputs import Inputs

_MOST_CUSTOMERS = 100_000  # each query is compared with all of them, so only the latest are kept


class Config(Settings):
    neighbours: PositiveInt = 300
    own_weight: float = Field(0.7, ge=0, le=1)  # the paper's alpha
    groups: PositiveInt = 7  # a customer's baskets are cut into this many
    basket_decay: float = Field(0.9, gt=0, le=1)  # for each basket back within a group
    group_decay: float = Field(0.7, gt=0, le=1)  # for each group back
    max_length: PositiveInt = 5000


class TIFUKNN(Model):
    name = "tifu-knn"
    config: Config
    citation = "Hu et al., Modeling Personalized Item Frequency Information for Next-basket Recommendation, SIGIR 2020"
    search_space = {
        "neighbours": Range(20, 1000, log=True),
        "own_weight": Range(0.1, 0.95),
        "groups": Range(2, 15),
        "basket_decay": Range(0.6, 1),
        "group_decay": Range(0.4, 1),
    }
    stored = ("offsets", "items", "weights", "squares", "background")

    @property
    def reads(self) -> set[str]:
        return {"times"}

    def learn(self, inputs: Inputs) -> None:
        customers = by_customer(inputs.view.log)
        vectors = self._vectors(customers.take(np.flatnonzero(customers.lengths)[-_MOST_CUSTOMERS:]))
        self.offsets = vectors.indptr
        self.items = vectors.indices
        self.weights = vectors.data
        self.squares = vectors.multiply(vectors).sum(1)
        self.background = background(inputs.view.popularity)

    def score(self, queries: Queries, out: np.ndarray) -> None:
        own = self._vectors(queries.customer_record(self.config.max_length))
        others = sparse.csr_array((self.weights, self.items, self.offsets), (len(self.squares), self.sizes.items))
        distances = self.squares[:, None] - 2 * (others @ own.T).toarray()  # less the query's own square
        count = min(self.config.neighbours, len(distances))
        nearest = np.sort(np.argpartition(distances.T, count - 1)[:, :count])
        means = np.full(nearest.size, 1 / count, np.float32), nearest.ravel(), count * np.arange(len(queries) + 1)
        neighbours = sparse.csr_array(means, distances.T.shape) @ others
        blend = self.config.own_weight * own + (1 - self.config.own_weight) * neighbours
        out[:] = blend.toarray().T + self.background[:, None]

    def _vectors(self, log: Log) -> sparse.csr_array:
        """The mean over a customer's groups of the mean over each group's baskets, both decayed. A day is a basket."""
        config = self.config
        opens = changes(log.sequences, visit_numbers(log))
        baskets = log.spread(log.count(opens))
        age = baskets - log.count_before(opens) - opens  # 0 for the latest basket
        size = -(-baskets // config.groups)
        group, step = np.divmod(age, size)
        groups = -(-baskets // size)
        weights = (
            config.basket_decay**step * config.group_decay**group / (np.minimum(size, baskets - group * size) * groups)
        )
        # An item counts once in a basket.
        _, once = np.unique(offsets_of(opens)[1:] * self.sizes.items + log.items, return_index=True)
        entries = weights[once].astype(np.float32), (log.sequences[once], log.items[once])
        return sparse.csr_array(entries, (len(log.lengths), self.sizes.items))
