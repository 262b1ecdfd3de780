"""One query for each session or user of an events table."""

from dataclasses import replace

import numpy as np
import polars as pl

from nextitem.data.arrays import offsets_of, stable_order
from nextitem.data.log import Log
from nextitem.data.met import Met
from nextitem.data.seen import Seen
from nextitem.prepare.sessions import Sessions
from nextitem.serving.histories import Histories
from nextitem.serving.recommender import Recommender


def latest_histories(recommender: Recommender, sessions: Sessions) -> tuple[pl.Series, Histories]:
    """Each id with its latest sequence, in the model's numbers of users and actions. All its events count as seen."""
    owners = len(sessions.owner_ids)
    log = sessions.log.keep(sessions.is_input).latest(sessions.owners, owners)
    users = log.users
    if users is not None:
        if sessions.owner_users is not None:  # a query of unread events alone still has its user's rules
            users = np.where(users >= 0, users, sessions.owner_users)
        log = replace(log, users=recommender.number_users([*sessions.user_ids, None])[users])
    if log.actions is not None:
        known = recommender.rules.actions
        numbers = [known.index(name) if name in known else -1 for name in sessions.record["actions"]]
        log = replace(log, actions=np.array([*numbers, -1], np.int16)[log.actions])

    event_owners = sessions.log.spread(sessions.owners)
    own = Seen.of_events(event_owners, sessions.log, event_owners >= 0) + sessions.unread_by_owner
    seen = Log(offsets_of(np.bincount(own.users, minlength=owners)), own.items[stable_order(own.users)])
    met = [(Met.of(own, sessions.record["actions"]), np.arange(owners))]
    if users is not None:  # the table may hold other sessions of a query's user
        met.append((Met.of(Seen.of(sessions.log) + sessions.unread, sessions.record["actions"]), users))
    return sessions.owner_ids, Histories(log, sessions.item_ids.to_list(), seen, tuple(met))
