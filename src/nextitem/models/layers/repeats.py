"""A bonus on the scores of the history's own items.

Whether people come back to an item differs greatly between logs, and an inner product cannot tell an item from its
close neighbours. The bonus is chosen on validation: on training cases, which the model has partly learned by heart,
other items look better than they are.
"""

from typing import Literal

import numpy as np

from nextitem.base.settings import Settings
from nextitem.data.queries import Queries

_REACH = 50

Bonus = tuple[float, float] | Literal["auto"]  # for the last item, and for earlier ones


class RepeatConfig(Settings):
    repeat_bonus: Bonus = (0, 0)


def repeats(queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each recent event its item, its query, and which bonus applies: 0 for the last item, else 1."""
    history, _ = queries.recent(_REACH)
    owners = history.owners
    return history.values, owners, (history.values != queries.log.items[queries.ends - 1][owners]).astype(np.int8)


def add_repeat_bonus(config: RepeatConfig, queries: Queries, scores: np.ndarray) -> None:
    if config.repeat_bonus not in ("auto", (0, 0)):
        items, owners, kinds = repeats(queries)
        scores[items, owners] += np.array(config.repeat_bonus, np.float32)[kinds]  # once, however often it was seen
