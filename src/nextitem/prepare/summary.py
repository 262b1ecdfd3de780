"""What a split looks like, in figures, and what is doubtful about it."""

from typing import Any

import numpy as np
import polars as pl

from nextitem.core.arrays import changes, stable_order
from nextitem.core.errors import some
from nextitem.core.log import Log
from nextitem.core.split import TEST, TRAIN, VALID, Split

_TINY_TEST = 1000


def repeat_share(log: Log) -> float:
    """The share of events that return to an item of their sequence. The same item at the same time counts once."""
    pairs = log.sequences.astype(np.int64) * (int(log.items.max()) + 1) + log.items
    order = stable_order(pairs)
    first_visit = changes(pairs[order])
    events = len(log) if log.times is None else np.count_nonzero(first_visit | changes(log.times[order]))
    return 1 - int(np.count_nonzero(first_visit)) / int(events)


def describe(split: Split) -> dict[str, Any]:
    log, lengths = split.log, split.log.lengths
    cases = {part: split.is_case & (split.part == part) for part in (VALID, TEST)}
    valid, test = (np.count_nonzero(log.count(mask) if split.rules.top_n else mask) for mask in cases.values())
    if split.impressions:
        valid, test = (np.count_nonzero(split.impressions.parts == part) for part in cases)
    learned = split.in_refit & split.is_case & (log.count_before(split.in_refit & split.is_input) > 0)
    return {
        "events_kept": len(log),
        "sessions": len(lengths),
        "train_sessions": int(np.count_nonzero(log.count(split.in_refit))),
        "items": int(np.count_nonzero(np.bincount(log.items))),
        "train_items": int(log.items[split.in_refit].max()) + 1,
        "catalogue": len(split.item_ids),
        "train_cases": int(np.count_nonzero(learned)),
        "valid_cases": int(valid),
        "test_cases": int(test),
        "length": {
            "mean": round(float(lengths.mean()), 2),
            "median": float(np.median(lengths)),
            "p99": float(np.quantile(lengths, 0.99, method="higher")),
            "max": int(lengths.max()),
        },
    }


def doubts(split: Split, test_cases: int, owners: np.ndarray, names: pl.Series) -> list[str]:
    """`owners` gives each sequence's place in `names`, or -1."""
    found = []
    if test_cases < _TINY_TEST:
        found.append(
            f"The test set is tiny: with {test_cases} cases, recall may be off by {1.96 * 0.5 / test_cases**0.5:.0%}."
        )
    for label, parts in ("training", split.part == TRAIN), ("test", split.part == TEST):
        cases = np.bincount(owners + 1, split.log.count(split.is_case & parts))[1:]
        if cases.any():
            heavy = np.flatnonzero(cases > max(0.02 * cases.sum(), 20 * np.median(cases[cases > 0])))
            if (share := cases[heavy].sum() / cases.sum()) >= 0.05:
                found.append(
                    f"{share:.0%} of the {label} cases come from just {len(heavy)} of the ids: "
                    f"{some(names.gather(heavy[np.argsort(-cases[heavy], kind='stable')]), 5)}. "
                    "If they are robots, set sessionize.max_length or sessionize.max_user_events."
                )
    return found
