"""One query for each session or user of an events table."""

from dataclasses import replace

import numpy as np
import polars as pl

from nextitem.data.arrays import offsets_of, stable_order
from nextitem.data.log import Log
from nextitem.prepare.sessions import Sessions
from nextitem.serving.histories import Histories
from nextitem.serving.recommender import Recommender


def latest_histories(recommender: Recommender, sessions: Sessions) -> tuple[pl.Series, Histories]:
    """Each id with its latest sequence, in the model's numbers of users and actions. All its events count as seen."""
    owners = len(sessions.owner_ids)
    log = sessions.log.keep(sessions.is_input).latest(sessions.owners, owners)
    if log.users is not None:
        log = replace(log, users=recommender.number_users([*sessions.user_ids, None])[log.users])
    if log.actions is not None:
        known = recommender.rules.actions
        numbers = [known.index(name) if name in known else -1 for name in sessions.record["actions"]]
        log = replace(log, actions=np.array([*numbers, -1], np.int16)[log.actions])

    seen_by = np.append(sessions.log.spread(sessions.owners), sessions.unread_by_owner.users)
    items = np.append(sessions.log.items, sessions.unread_by_owner.items)[seen_by >= 0]
    seen_by = seen_by[seen_by >= 0]
    seen = Log(offsets_of(np.bincount(seen_by, minlength=owners)), items[stable_order(seen_by)])
    return sessions.owner_ids, Histories(log, sessions.item_ids.to_list(), seen)
