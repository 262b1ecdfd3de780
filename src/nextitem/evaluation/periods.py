"""The dates of train, validation and test."""

import numpy as np

from nextitem.base.settings import SECOND
from nextitem.data.split import TEST, TRAIN, VALID, Split

_PARTS = {"train": TRAIN, "validation": VALID, "test": TEST}
_DAY = 86_400 * SECOND


def periods(split: Split) -> dict[str, list[str]]:
    """For each part, when its first and its last event took place, in UTC. Empty where the events have no dates."""
    times = split.log.times
    # Times that all fall in 1970 are steps or durations, which were read as seconds since then.
    if times is None or (times.min() >= 0 and times.max() < 365 * _DAY):
        return {}
    has_clock = bool((times % _DAY).any())
    found = {}
    for name, part in _PARTS.items():
        own = times[split.part == part]
        if len(own):
            found[name] = [_as_text(int(time), has_clock) for time in (own.min(), own.max())]
    return found


def _as_text(microseconds: int, has_clock: bool) -> str:
    text = np.datetime_as_string(np.datetime64(microseconds, "us"), "m" if has_clock else "D")
    return str(text).replace("T", " ")
