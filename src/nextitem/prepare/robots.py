"""The limits on a sequence's length and on a user's events."""

import numpy as np

from nextitem.base.settings import Values
from nextitem.data.split import TEST, TRAIN, VALID
from nextitem.prepare.protocols import Draft


def drop_robots(draft: Draft, sessionize: Values) -> None:
    """An id goes from the part in which it passes a limit, so that later events never decide about earlier ones."""
    if (most := sessionize.get("max_user_events")) and draft.log.users is not None:
        users = draft.log.spread(draft.log.users) + 1
        is_busy = _passes(users, draft.part, most) & (users > 0)
        draft.drop(is_busy, "the user has more events than sessionize.max_user_events")
    if most := sessionize.get("max_length"):
        draft.drop(_passes(draft.log.sequences, draft.part, most), "the sequence is longer than sessionize.max_length")


def _passes(owners: np.ndarray, parts: np.ndarray, most: int) -> np.ndarray:
    counts = [np.bincount(owners[parts <= part], minlength=owners.max(initial=0) + 1) for part in (TRAIN, VALID, TEST)]
    return np.array(counts)[parts, owners] > most
