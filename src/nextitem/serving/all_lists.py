"""The export stage: a list for every user, or else every session, and one for every item."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nextitem.base.storage import staged_folder
from nextitem.data.log import Log
from nextitem.prepare.sessions import Sessions
from nextitem.serving.business_rules import BusinessRules
from nextitem.serving.files import write_lists
from nextitem.serving.histories import Histories
from nextitem.serving.recommender import Recommender
from nextitem.serving.table_queries import latest_histories


def write_all_lists(model: Path, sessions_folder: Path, k: int, rules: BusinessRules, suffix: str, out: Path) -> None:
    recommender = Recommender(model)
    with staged_folder(out) as draft:

        def write(name: str, queries: pl.Series, histories: Histories, rules: BusinessRules) -> None:
            ranking = recommender.rank(recommender.queries(histories, **rules), k)
            write_lists(recommender, queries, ranking, draft / f"{name}.{suffix}")

        if users := recommender.users:
            log = replace(recommender.trained.histories, users=np.arange(len(users), dtype=np.int32))
            write("users", pl.Series(users), Histories(log, recommender.items), rules)
        else:
            write("sessions", *latest_histories(recommender, Sessions.load(sessions_folder)), rules)
        items = sorted(recommender.numbers.keys() - {recommender.items[item] for item in recommender.trained.retired})
        alone = Log(np.arange(len(items) + 1), np.arange(len(items)))
        write("items", pl.Series(items), Histories(alone, items), rules | {"exclude_seen": True})
