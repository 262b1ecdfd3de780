"""Session numbers that start again, as in each week's export. Left alone, they join strangers' visits into one."""

from datetime import timedelta

import polars as pl

from nextitem.base.console import notes
from nextitem.datasets.parsing.sheet import FILE, Sheet

_PAUSE = timedelta(hours=6)  # an id that comes back after this long may belong to another session
_SAMPLE_ROWS, _LEAST_SESSIONS = 100_000, 10
_SHORT_SESSIONS = 0.2  # if fewer visits resume an id within its file, none should in another file
_PLACE = "\0place"


def with_distinct_sessions(events: Sheet, choice: str | None) -> Sheet:
    has_one_order = "time" not in events.columns and len(events.locators) == 1
    if choice == "unique" or (choice is None and (has_one_order or not _start_again(events))):
        return events
    visits = _with_visits(events.frame.with_row_index(_PLACE)).sort(_PLACE)
    numbered = pl.when(pl.col("visit") > 1).then(pl.format("{} ({})", "session", "visit")).otherwise("session")
    return events.with_columns(visits.select(numbered.alias("session")).to_series())


def _start_again(events: Sheet) -> bool:
    """Only other users prove it. Where ids just seem to start again, the user must say."""
    sampled = pl.col("session").hash() % (1 + len(events) // _SAMPLE_ROWS) == 0
    rows = _with_visits(events.frame.with_row_index(_PLACE).filter(sampled)).drop_nulls("session")
    visits = rows.unique(["session", "visit"], keep="first", maintain_order=True)
    later = visits.with_columns(pl.all().shift().name.prefix("earlier ")).filter(pl.col("visit") > 1)
    in_same_file = later[FILE] == later[f"earlier {FILE}"]
    if in_same_file.sum() < _SHORT_SESSIONS * len(visits):
        reused = _reused_across_files(later.filter(~in_same_file), visits)
    else:
        reused = later.filter(in_same_file, visit=2)
        if len(reused) < _LEAST_SESSIONS or len(rows) < 2 * len(visits) or not _follow_a_counter(reused):
            return False
    if reused.is_empty():
        return False
    if "user" not in reused or (reused["user"] != reused["earlier user"]).sum() * 2 <= len(reused):
        complaint = (
            "was also the id of an earlier session, like many others, as if the numbers had started again. Set "
            "columns.session_ids to restart if they have, or to unique if each id is one session however long"
        )
        events.refuse(pl.int_range(len(events), eager=True).is_in(reused[_PLACE].implode()), "session", complaint)
    notes.info("Session ids come back with other users, so each new use of an id is a session of its own.")
    return True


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


def _reused_across_files(later: pl.DataFrame, visits: pl.DataFrame) -> pl.DataFrame:
    """The later visits of the first two files that share most of their ids, if any do."""
    sizes = dict(visits.group_by(FILE).len().rows())
    for (file, earlier), resumed in later.group_by(FILE, f"earlier {FILE}", maintain_order=True):
        if len(resumed) >= max(_LEAST_SESSIONS, min(sizes[file], sizes[earlier]) / 2):
            return resumed
    return later.clear()


def _follow_a_counter(second_visits: pl.DataFrame) -> bool:
    """A counter that starts again brings the ids back in the order in which it first gave them out."""
    now = pl.col("time").to_physical()
    before = pl.col("earlier time").to_physical()
    in_order = pl.corr(now, before, method="spearman") > 0.95
    return bool(second_visits.select(in_order & (now.min() > before.median())).item())
