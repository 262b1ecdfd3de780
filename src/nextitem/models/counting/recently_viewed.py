"""Recently viewed: the customer's own items, the latest first, and then the bestsellers."""

import numpy as np
from pydantic import PositiveInt

from nextitem.data.queries import Queries
from nextitem.models.counting.bestsellers import BestsellerConfig, Bestsellers


class Config(BestsellerConfig):
    max_length: PositiveInt = 500


class RecentlyViewed(Bestsellers):
    name = "recently-viewed"
    config: Config
    citation = "A shop's usual baseline: what this customer looked at last"

    def score(self, queries: Queries, out: np.ndarray) -> None:
        super().score(queries, out)
        record = queries.customer_record(self.config.max_length)
        ages = record.spread(record.offsets[1:]) - 1 - np.arange(len(record))
        np.maximum.at(out, (record.items, record.sequences), (self.config.max_length - ages).astype(np.float32))
