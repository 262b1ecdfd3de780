"""Times far from all the others. A single one moves every window and every cut that counts from the log's end."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from nextitem.base.settings import microseconds
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.settings import ColumnSettings

_TAIL = 0.05  # more rows than this share are a period of their own
_LEAST_GAP = microseconds("30d")
_LEAST_ROWS, _SAMPLE = 20, 100_000


def refuse_far_times(events: Sheet, settings: ColumnSettings) -> None:
    """A time is far if an empty stretch lies before it that is longer than the main part of the log."""
    if len(events) < _LEAST_ROWS:
        return
    times = events["time"].to_physical().to_numpy()
    sample = np.sort(times[:: 1 + len(times) // _SAMPLE])
    tail = max(1, int(len(sample) * _TAIL))
    start, end = sample[tail], sample[-1 - tail]
    for setting, sign, edge in ("until", 1, end), ("since", -1, start):
        if getattr(settings, setting):
            continue
        outside = times[times > edge] if sign > 0 else times[times < edge]
        distances = np.sort(np.append(0, sign * (outside - edge)))
        gaps = np.flatnonzero(np.diff(distances) > np.maximum(_LEAST_GAP, end - start + distances[:-1]))
        if len(gaps):
            last_near = int(edge + sign * distances[gaps[0]])
            far = pl.Series(sign * (times - last_near) > 0)
            day = (datetime(1970, 1, 1) + timedelta(microseconds=last_near)).date()
            # A bound on the last day itself would also drop next week's rows.
            bound = day + timedelta(microseconds=int(np.diff(distances)[gaps[0]]) // 2) if sign > 0 else day
            complaint = (
                f"is far from the other times, which {'end' if sign > 0 else 'start'} on {day}. Mend such rows "
                f"({far.sum():,} in all), drop them with columns.{setting}={bound}, "
                "or keep them with a date beyond them"
            )
            events.refuse(far, "time", complaint)
