"""The events of an update test the saved model before it learns them. A cascade's ranker learns from that test."""

import polars as pl

from nextitem.base.errors import InputError
from nextitem.evaluation.newer_cases import newer_cases
from nextitem.models.cascade.model import Cascade
from nextitem.models.saved import Trained

_LEAST_CASES = 1000  # fewer often mislead
_MOST_CASES = 5000


def learn_from_newer(old: Trained, events: pl.DataFrame) -> None:
    """Adjust the ranker in place, if the model has one and enough of these events follow its own."""
    model = old.model
    if not (isinstance(model, Cascade) and model.has_ranker) or old.end is None:
        return
    # Events with one owner and time are a single case at most. Counting those is far quicker than making the cases.
    if events.select(pl.col("^(user|session|time)$")).n_unique() < _LEAST_CASES:
        return
    from nextitem.models.cascade.adjusting import adjust_ranker  # imports scipy's optimisers
    from nextitem.models.cascade.boosting import oldest_first

    try:
        cases = newer_cases(old, events).cases
    except InputError:  # they are older than the model's, or hold no case
        return
    rows = oldest_first(cases, chronological=True, times=None)[-_MOST_CASES:]
    if len(rows) >= _LEAST_CASES:
        adjust_ranker(model, cases, rows)
