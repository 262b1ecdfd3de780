"""Filters for rare items and short sequences."""

from collections import Counter

import numpy as np

from nextitem.data.log import Log
from nextitem.prepare.settings import SplitSettings

TOO_SHORT = "the sequence is shorter than split.min_length"


def apply_filters(log: Log, among: np.ndarray, settings: SplitSettings) -> tuple[np.ndarray, Counter[str]]:
    """Short sequences, rare items, then short sequences again. Only the events in `among` are counted."""
    kept, dropped = among.copy(), Counter[str]()

    def drop(unwanted: np.ndarray, reason: str) -> int:
        unwanted &= kept
        kept[unwanted] = False
        dropped[reason] += (count := int(np.count_nonzero(unwanted)))
        return count

    def drop_short() -> int:
        if settings.min_length == 1:
            return 0
        return drop(log.spread(log.count(kept) < settings.min_length), TOO_SHORT)

    drop_short()
    while settings.min_item_count > 1:
        rare = np.bincount(log.items[kept], minlength=log.items.max() + 1) < settings.min_item_count
        changed = drop(rare[log.items], "the item is rarer than split.min_item_count") + drop_short()
        if not (changed and settings.until_stable):
            break
    return kept, +dropped
