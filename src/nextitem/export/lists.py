"""The export stage: a list for every user, or else every session, and one for every item."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nextitem.core.log import Log
from nextitem.core.storage import staged_folder
from nextitem.export.settings import ExportSettings
from nextitem.prepare.sessions import Sessions
from nextitem.serving.files import write_lists
from nextitem.serving.recommender import Recommender


def export(model: Path, sessions_folder: Path, settings: ExportSettings, out: Path) -> None:
    recommender = Recommender(model)
    with staged_folder(out) as draft:

        def write(name: str, queries: pl.Series, log: Log, ids: list[str], exclude_seen: bool) -> None:
            ranking = recommender.rank(recommender.queries(log, ids, exclude_seen), settings.k)
            write_lists(recommender, queries, ranking, draft / f"{name}.{settings.format}")

        if users := recommender.users:
            log = replace(recommender.trained.histories, users=np.arange(len(users), dtype=np.int32))
            write("users", pl.Series(users), log, recommender.items, settings.exclude_seen)
        else:
            sessions = Sessions.load(sessions_folder)
            log = sessions.log.keep(sessions.is_input).latest(sessions.owners, len(sessions.owner_ids))
            write("sessions", sessions.owner_ids, log, sessions.item_ids.to_list(), settings.exclude_seen)
        items = sorted(recommender.numbers)
        write("items", pl.Series(items), Log(np.arange(len(items) + 1), np.arange(len(items))), items, True)
