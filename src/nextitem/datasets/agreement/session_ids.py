"""Session numbers that start again, as in each week's export. Left alone, they join strangers' visits into one."""

from datetime import timedelta

import polars as pl

from nextitem.base.console import notes
from nextitem.datasets.parsing.sheet import FILE, Sheet

_PAUSE = timedelta(hours=6)  # an id that comes back after this long may belong to another session
_SAMPLE_ROWS, _LEAST_SESSIONS = 100_000, 10
_PLACE = "\0place"


def with_distinct_sessions(events: Sheet, choice: str | None) -> Sheet:
    if choice == "unique" or ("time" not in events.columns and len(events.locators) == 1 and not choice):
        return events
    if choice is None:
        sampled = pl.col("session").hash() % (1 + len(events) // _SAMPLE_ROWS) == 0
        reused = _reused(_with_visits(events.frame.with_row_index(_PLACE).filter(sampled)))
        if reused.is_empty():
            return events
        if not _are_other_users(reused):
            complaint = (
                "was also the id of an earlier session, like many others, as if the numbers had started again. Set "
                "columns.session_ids to restart if they have, or to unique if each id is one session however long"
            )
            events.refuse(pl.int_range(len(events), eager=True).is_in(reused[_PLACE].implode()), "session", complaint)
        notes.info("Session ids come back with other users, so each new use of an id is a session of its own.")
    visits = _with_visits(events.frame.with_row_index(_PLACE)).sort(_PLACE)
    numbered = pl.when(pl.col("visit") > 1).then(pl.format("{} ({})", "session", "visit")).otherwise("session")
    return events.with_columns(visits.select(numbered.alias("session")).to_series())


def _with_visits(frame: pl.DataFrame) -> pl.DataFrame:
    """The rows of each id in order, with a `visit` number that rises wherever the id may have been used again."""
    if "time" in frame.columns:
        frame = frame.sort("session", "time", maintain_order=True)
        resumes = pl.col("time").diff() > _PAUSE
    else:
        frame = frame.sort("session", maintain_order=True)
        resumes = pl.col(FILE) != pl.col(FILE).shift()
        if "position" in frame.columns:
            resumes &= pl.col("position") <= pl.col("position").shift()
    opens = pl.col("session").ne_missing(pl.col("session").shift())
    count = (opens | resumes).fill_null(True).cum_sum()
    visit = count - pl.when(opens).then(count).forward_fill() + 1
    return frame.with_columns(visit=pl.when(pl.col("session").is_not_null()).then(visit))


def _reused(rows: pl.DataFrame) -> pl.DataFrame:
    """The first row of each later visit, if the ids look as if they started again."""
    rows = rows.drop_nulls("session")
    visits = rows.group_by("session", "visit", maintain_order=True).agg(pl.all().first(), events=pl.len())
    before = (pl.col(name).shift().alias(f"earlier {name}") for name in (FILE, "time", "user") if name in rows.columns)
    later = visits.with_columns(before).filter(pl.col("visit") > 1)
    if len(later) < _LEAST_SESSIONS:
        return later.clear()
    across = later.filter(pl.col(FILE) != pl.col(f"earlier {FILE}"))
    within = later.filter(pl.col(FILE) == pl.col(f"earlier {FILE}"))
    if len(within) < 0.2 * len(visits):  # sessions are short, so they should not return in another file
        sizes = dict(visits.group_by(FILE).len().rows())
        for (file, earlier), resumed in across.group_by(FILE, f"earlier {FILE}", maintain_order=True):
            if len(resumed) >= max(_LEAST_SESSIONS, min(sizes[file], sizes[earlier]) / 2):
                return resumed
        return later.clear()
    # In one file, a counter that starts again brings the ids back in the order in which it first gave them out.
    second = within.filter(pl.col("visit") == 2)
    agreement = second.select(
        pl.corr(pl.col("time").to_physical(), pl.col("earlier time").to_physical(), method="spearman")
    )
    is_counter = len(second) >= _LEAST_SESSIONS and (agreement.item() or 0) > 0.95 and len(rows) >= 2 * len(visits)
    return (
        second
        if is_counter and second.select(pl.col("time").min() > pl.col("earlier time").median()).item()
        else later.clear()
    )


def _are_other_users(reused: pl.DataFrame) -> bool:
    if "user" not in reused.columns:
        return False
    return int((reused["user"] != reused["earlier user"]).sum()) * 2 > len(reused)
