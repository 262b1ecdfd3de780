"""What the shop's baselines share: which events are the goal, and how often each item reached it lately."""

import numpy as np

from nextitem.data.customers import DAY
from nextitem.data.log import Log
from nextitem.data.split import Rules, View


def goal_actions(rules: Rules) -> np.ndarray:
    """For each action, and last for an unknown one, whether it is a target."""
    named = rules.sessionize.get("target_actions")
    negative = rules.sessionize.get("negative_actions", ())
    return np.array([name in named if named else name not in negative for name in rules.actions] + [not named])


def are_goals(log: Log, actions: np.ndarray) -> np.ndarray:
    return np.ones(len(log), bool) if log.actions is None else actions[log.actions]


def visit_numbers(log: Log) -> np.ndarray:
    """For each event a number that its sequence shares on that day. Without a clock, each event stands alone."""
    return np.arange(len(log)) if log.times is None else log.times // DAY


def recent_counts(view: View, counted: np.ndarray, half_life: float) -> np.ndarray:
    """Each item's share of the `counted` events, whose weight halves over `half_life`, a share of the log's span."""
    log = view.log
    if log.times is not None:
        ages = (log.times.max() - log.times) / max(1, np.ptp(log.times))
    else:
        ages = np.linspace(1, 0, len(log)) * view.rules.chronological
    counts = np.bincount(log.items, counted * 0.5 ** (ages / half_life), minlength=view.items)
    return (counts / max(counts.sum(), 1e-300)).astype(np.float32)
