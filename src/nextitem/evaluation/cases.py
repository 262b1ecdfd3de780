"""What is known about each test case, whatever the model: for slices, and for resampling."""

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.split import TEST, Split

POPULARITY = ("popular", "middling", "rare", "cold")  # the first three hold a third of the training events each


def describe_cases(split: Split) -> Arrays:
    """`owners` and `lengths` have a value for each query, and the others one for each target."""
    cases = split.cases(TEST, len(split.item_ids))
    assert cases.targets
    targets, asking, log = cases.targets.values, cases.targets.owners, cases.log
    users = np.full(len(cases), -1) if cases.users is None else cases.users

    counts = np.bincount(split.log.items[split.in_refit], minlength=len(split.item_ids))
    descending = np.sort(counts)[::-1]
    bars = descending[np.searchsorted(descending.cumsum(), np.array([1, 2]) * counts.sum() / 3)]

    events = np.flatnonzero(np.isin(log.sequences, cases.sequences))
    keys, firsts = np.unique(log.sequences[events].astype(np.int64) << 32 | log.items[events], return_index=True)
    wanted = cases.sequences[asking].astype(np.int64) << 32 | targets
    places = np.searchsorted(keys, wanted)
    first_visits = np.append(events[firsts], len(log))[places]
    is_repeat = (np.append(keys, -1)[places] == wanted) & (first_visits < cases.ends[asking])
    return {
        "offsets": cases.targets.offsets,
        "owners": np.where(users < 0, len(split.user_ids) + cases.sequences, users),  # a user, or else a session
        "lengths": cases.lengths,
        "popularity": (counts[targets, None] < np.append(bars, 1)).sum(1).astype(np.int8),
        "is_repeat": is_repeat,
        "is_last": is_repeat & (log.items[cases.ends[asking] - 1] == targets),
    }
