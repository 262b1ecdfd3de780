"""Signs that a new release has learned from a broken export of the shop's data."""

from datetime import timedelta

import numpy as np
import polars as pl

from nextitem.data.customers import DAY
from nextitem.data.dates import date_text
from nextitem.models.saved import Trained

_LEAST_OF_WHOLE = 0.5
_LEAST_OF_PERIOD = 0.2  # the week after a sale or around a holiday may well have a third of the usual
_USUAL_DAYS = 28
_LEAST_EXPECTED = 50  # smaller counts fall that far by chance


def signs_of_collapse(live: Trained, new: Trained, events: pl.DataFrame | None) -> list[str]:
    """A sentence for each sign. `events` is the table that the new model has learned from."""
    signs = [
        f"The new model has {size:,} {what}, and the live one has {before:,}."
        for (what, size), before in zip(sizes(new).items(), sizes(live).values(), strict=True)
        if size < _LEAST_OF_WHOLE * before
    ]
    if live.end is None or new.end is None:
        return signs
    if new.end < live.end - DAY:
        signs.append(f"The new data ends at {date_text(new.end)}, before the live model's, at {date_text(live.end)}.")
    if events is not None and "time" in events:
        signs += _in_new_period(events, live.end, new.rules.sessionize.get("target_actions"))
    return signs


def sizes(trained: Trained) -> dict[str, int]:
    """Of what a model has learned from."""
    counts = trained.popularity
    return {"events": int(counts.sum()), "items": int(np.count_nonzero(counts)), "users": len(trained.user_ids)}


def _in_new_period(events: pl.DataFrame, end: int, goals: list[str] | None) -> list[str]:
    """A log that grows hides a broken week in its totals, so the new events are compared with those before them."""
    events = events.select(pl.col("^(time|item|user|session|action)$")).drop_nulls("time").sort("time")
    old_count = int((events["time"].to_physical() <= end).sum())
    old = events.head(old_count)
    new = events.slice(old_count)
    if old.is_empty() or new.is_empty():
        return []
    usual = old.filter(pl.col("time").to_physical() > end - _USUAL_DAYS * DAY)
    # Variety grows with the number of events, so it is compared on equally many.
    count = min(len(new), len(old) // 2)
    before = old.tail(count)
    after = new.tail(count)

    figures: dict[str, tuple[float, float]] = {}  # as found, and as expected
    if min(_days(new), _days(usual)) >= 1:  # part of a day could be a night
        figures["events"] = len(new), len(usual) * _days(new) / _days(usual)
    for column in {"item", "user", "session"} & set(events.columns):
        found, expected = (part[column].drop_nulls().n_unique() for part in (after, before))
        figures[f"different {column}s in the last {count:,} events"] = found, expected
    known = _on_known_items(after, old), _on_known_items(before, old.head(len(old) - count))
    figures[f"events on items that were known, among the last {count:,}"] = known
    if goals and "action" in events:
        found, expected = (int(part["action"].cast(pl.String).is_in(goals).sum()) for part in (after, before))
        figures[f"target events among the last {count:,}"] = found, expected
    return [
        f"The new period has {found:,.0f} {what}, where the time before it suggests {expected:,.0f}."
        for what, (found, expected) in sorted(figures.items())
        if expected >= _LEAST_EXPECTED and found < _LEAST_OF_PERIOD * expected
    ]


def _days(events: pl.DataFrame) -> float:
    """From the first event to the last. A shop's closure before them is no fault of the data."""
    return (events["time"][-1] - events["time"][0]) / timedelta(days=1) if len(events) else 0


def _on_known_items(events: pl.DataFrame, earlier: pl.DataFrame) -> int:
    return len(events.join(earlier.select("item").unique(), "item", "semi"))
