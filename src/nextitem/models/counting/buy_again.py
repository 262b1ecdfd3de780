"""Buy again: the customer's own items by the number of days on which they bought them, and then the bestsellers."""

import numpy as np
from pydantic import PositiveInt

from nextitem.data.queries import Queries
from nextitem.models.counting.bestsellers import BestsellerConfig, Bestsellers
from nextitem.models.counting.goals import are_goals, visit_numbers


class Config(BestsellerConfig):
    max_length: PositiveInt = 5000


class BuyAgain(Bestsellers):
    name = "buy-again"
    config: Config
    citation = "A shop's usual baseline: what this customer has bought most often"

    @property
    def reads(self) -> set[str]:
        return {"times", "actions"}

    def score(self, queries: Queries, out: np.ndarray) -> None:
        super().score(queries, out)
        record = queries.customer_record(self.config.max_length)
        bought = record.keep(are_goals(record, self.goal_actions))
        items, owners, _ = np.unique([bought.items, bought.sequences, visit_numbers(bought)], axis=1)
        np.add.at(out, (items, owners), 1)
