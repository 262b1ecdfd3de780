"""What a split looks like, in figures, and what is doubtful about it."""

from typing import Any

import numpy as np

from nextitem.base.settings import Values
from nextitem.data.arrays import changes, count_distinct_pairs, occurring
from nextitem.data.log import Log
from nextitem.data.split import TEST, TRAIN, VALID, Split
from nextitem.datasets.tables import Facts
from nextitem.prepare.protocols import Draft
from nextitem.prepare.ties import in_a_set

_TINY_TEST = 1000


def repeat_share(log: Log) -> float:
    """The share of events that return to an item of their sequence. The same item at the same time counts once."""
    events = len(log)
    if log.times is not None:
        opens_set = log.opens_set
        tied = in_a_set(opens_set)
        events -= len(tied) - count_distinct_pairs(np.cumsum(opens_set[tied]), log.items[tied])
    return 1 - count_distinct_pairs(log.sequences, log.items) / events


def _count_queries(split: Split, part: int) -> int:
    if split.impressions:
        return int(np.count_nonzero(split.impressions.parts == part))
    cases = split.is_case & (split.part == part)
    if split.rules.top_n:
        return int(np.count_nonzero(split.log.count(cases)))
    return int(np.count_nonzero(changes(split.log.set_starts()[cases]) if split.as_sets else cases))


def summarise(
    split: Split, record: Values, facts: Facts, protocol: str, repeats: float, draft: Draft
) -> dict[str, Any]:
    """`record` is the sessionize stage's."""
    users = split.log.users
    sizes = _sizes(split)
    owners = users if users is not None and (users >= 0).mean() > 0.5 else draft.owners
    return {
        "synthetic": facts.synthetic,
        "protocol": protocol,
        "question": "Which of the items shown is clicked?" if split.impressions else split.rules.question,
        "events": facts.events,
        **sizes,
        "repeats": round(repeats, 6),
        **{key: record[key] for key in ("tied_times", "ties_shuffled", "blank_ids", "grouping")},
        "exclude_seen": split.rules.exclude_seen,
        "rows_read": facts.rows_read,
        "dropped": {"ingest": facts.dropped, "sessionize": record["dropped"], "split": dict(draft.dropped)},
        "unreadable_values": facts.unreadable_values,
        "unused_columns": facts.unused_columns,
        "warnings": _doubts(split, sizes["test_cases"], owners),
    }


def _sizes(split: Split) -> dict[str, Any]:
    log = split.log
    lengths = log.lengths
    learned = split.in_refit & split.is_case & (log.count_earlier(split.in_refit & split.is_input, split.as_sets) > 0)
    return {
        "events_kept": len(log),
        "sessions": len(lengths),
        "train_sessions": int(np.count_nonzero(log.count(split.in_refit))),
        "items": int(occurring(log.items, len(split.item_ids)).sum()),
        "train_items": int(log.items[split.in_refit].max()) + 1,
        "catalogue": len(split.item_ids),
        "train_cases": int(np.count_nonzero(learned)),
        "valid_cases": _count_queries(split, VALID),
        "test_cases": _count_queries(split, TEST),
        "length": {
            "mean": round(float(lengths.mean()), 2),
            "median": float(np.median(lengths)),
            "p99": float(np.quantile(lengths, 0.99, method="higher")),
            "max": int(lengths.max()),
        },
    }


def _doubts(split: Split, test_cases: int, owners: np.ndarray) -> list[str]:
    """`owners` has a number for each sequence, or -1. The result is committed to git, so it names nobody."""
    found = []
    if test_cases < _TINY_TEST:
        margin = 1.96 * 0.5 / test_cases**0.5
        found.append(f"The test set is tiny: with {test_cases} cases, recall may be off by {margin:.0%}.")
    for label, parts in ("training", split.part == TRAIN), ("test", split.part == TEST):
        cases = np.bincount(owners + 1, split.log.count(split.is_case & parts))[1:]
        if cases.any():
            heavy = np.flatnonzero(cases > max(0.02 * cases.sum(), 20 * np.median(cases[cases > 0])))
            if (share := cases[heavy].sum() / cases.sum()) >= 0.05:
                found.append(
                    f"{share:.0%} of the {label} cases come from just {len(heavy)} of the ids, "
                    f"each with {cases[heavy].min():,.0f} or more. "
                    "If they are robots, set sessionize.max_length or sessionize.max_user_events."
                )
    return found
