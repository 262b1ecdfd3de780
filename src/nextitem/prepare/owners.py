"""Whether rows are grouped by their session or by their user."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nextitem.base.errors import InputError
from nextitem.prepare.vocabulary import encode

_SHARED_SHARE = 0.05


@dataclass(frozen=True)
class Owners:
    codes: np.ndarray  # for each row its place in `ids`, or -1 for a blank id
    ids: pl.Series
    description: str

    def groups(self) -> np.ndarray:
        """The codes, with a number of its own for each row that has a blank id."""
        blank = self.codes < 0
        if not blank.any():
            return self.codes
        return np.where(blank, len(self.ids) + np.cumsum(blank, dtype=np.int32) - 1, self.codes)


def find_owners(events: pl.LazyFrame, by: str, users: Owners | None) -> Owners:
    has_sessions = "session" in events.collect_schema()
    if by == "auto":
        by = "session" if has_sessions else "user"
    if by == "user" and users:
        return users
    if by == "user" or not has_sessions:
        raise InputError(f"sessionize.by is {by}, but the events have no {by} ids.")
    sessions = Owners(*encode(events, "session"), "one per session id")
    if users and _numbered_per_user(sessions.codes, users.codes):
        pairs = pl.col("user").fill_null("") + "/" + pl.col("session")
        return Owners(*encode(events, pairs), "one per user and session id, since users share session ids")
    return sessions


def _numbered_per_user(sessions: np.ndarray, users: np.ndarray) -> bool:
    """Whether session ids start again for each user. A few shared ones are just people who switch accounts."""
    both = (sessions >= 0) & (users >= 0)
    one_user = np.zeros(sessions.max(initial=0) + 1, np.int32)
    one_user[sessions[both]] = users[both]
    return bool((both & (one_user[sessions] != users)).sum() > _SHARED_SHARE * both.sum())
