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
from nextitem.serving.histories import Histories
from nextitem.serving.recommender import Recommender
from nextitem.serving.table_queries import latest_histories


def export(model: Path, sessions_folder: Path, settings: ExportSettings, out: Path) -> None:
    recommender = Recommender(model)
    with staged_folder(out) as draft:

        def write(name: str, queries: pl.Series, histories: Histories, exclude_seen: bool) -> None:
            ranking = recommender.rank(recommender.queries(histories, exclude_seen), settings.k)
            write_lists(recommender, queries, ranking, draft / f"{name}.{settings.format}")

        if users := recommender.users:
            log = replace(recommender.trained.histories, users=np.arange(len(users), dtype=np.int32))
            write("users", pl.Series(users), Histories(log, recommender.items), settings.exclude_seen)
        else:
            write("sessions", *latest_histories(recommender, Sessions.load(sessions_folder)), settings.exclude_seen)
        items = sorted(recommender.numbers.keys() - {recommender.items[item] for item in recommender.trained.retired})
        alone = Log(np.arange(len(items) + 1), np.arange(len(items)))
        write("items", pl.Series(items), Histories(alone, items), True)
