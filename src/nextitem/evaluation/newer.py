"""How a saved model does on newer events, beside the simple baselines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nextitem.data.dates import date_text
from nextitem.data.queries import Queries
from nextitem.evaluation.baselines import baseline_names
from nextitem.evaluation.evaluate import figures_of
from nextitem.evaluation.newer_cases import newer_cases
from nextitem.models import model_class
from nextitem.models.counting.goals import goal_actions
from nextitem.models.saved import Trained


def evaluate_on(trained: Trained, events: pl.DataFrame, cutoffs: Sequence[int] = (5, 10, 20)) -> dict[str, Any]:
    """Score a saved model and the simple baselines on the events that it has not seen.

    Args:
        trained: The model.
        events: An events table, as ingest writes it. Events that the model has seen serve as history alone.
        cutoffs: The lengths of the lists.

    Returns:
        What `nextitem evaluate --json` prints. `metrics` has the model's figures, and `baselines` each baseline's.

    Raises:
        InputError: No event is new to the model, or the new ones hold no case.
    """
    cases, newer = newer_cases(trained, events)
    times = newer["time"].to_physical().to_numpy() if "time" in newer else None
    return {
        "model": trained.name,
        "version": trained.version,
        "updates": trained.updates,
        "learned": {"from": date_text(trained.first_time), "until": date_text(trained.end)},
        "tested": {
            "from": None if times is None else date_text(int(times.min())),
            "until": None if times is None else date_text(int(times.max())),
        },
        "question": trained.rules.question,
        "synthetic": trained.rules.synthetic,
        "events": len(newer),
        "events_left_out": len(events) - len(newer),
        "cases": len(cases),
        "metrics": _figures(trained, cases, cutoffs),
        "baselines": {name: _figures(each, cases, cutoffs) for name, each in _baselines(trained, cases).items()},
    }


def _figures(trained: Trained, cases: Queries, cutoffs: Sequence[int]) -> dict[str, float]:
    ranking = trained.ranker.rank(cases, max(cutoffs))
    return {name: round(value, 6) for name, value in figures_of(trained, cases, ranking, sorted(cutoffs)).items()}


def _baselines(trained: Trained, cases: Queries) -> dict[str, Trained]:
    """They know what the model knew. A model of format version 1 has no recent sales, only popularity."""
    names = baseline_names(trained.rules, cases.users is not None)
    if trained.bestsellers is None:
        names.remove("bestsellers")
    counts = trained.popularity.astype(np.float32)
    state = {
        "counts": counts,
        "shares": counts / (2 * counts.sum()) if trained.bestsellers is None else trained.bestsellers,
        "goal_actions": goal_actions(trained.rules),
    }
    baselines = {}
    for name in names:
        kind = model_class(name)
        model = kind(kind.config_class()(), trained.model.sizes)
        model.restore(state)
        baselines[name] = replace(trained, model=model)
    return baselines
