"""Recommend for a file of queries or of users, or for a DataFrame."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.settings import Values
from nextitem.base.storage import staged
from nextitem.datasets.events import EventRows
from nextitem.datasets.formats.sessions import has_header, read_lines
from nextitem.datasets.formats.table import read_files
from nextitem.datasets.parsing.source import Source, matches
from nextitem.datasets.parsing.user_file import table_files
from nextitem.datasets.settings import ColumnSettings
from nextitem.prepare.sessionize import NEEDS_COLUMN, make_sessions
from nextitem.prepare.settings import SessionizeSettings
from nextitem.ranking.ranks import Ranking
from nextitem.serving.business_rules import BusinessRules
from nextitem.serving.cells import changed_cells
from nextitem.serving.frames import Frame, as_file
from nextitem.serving.histories import Histories, to_log
from nextitem.serving.id_files import read_users
from nextitem.serving.output_formats import output_format
from nextitem.serving.recommender import FALLBACK, Recommender
from nextitem.serving.table_queries import latest_histories

# These keep a training log clean. A query is answered whatever its age or length, and its rows are its own.
_TRAINING_ONLY = {"row_gap": None, "window": None, "max_length": None, "max_user_events": None}
_READING_OF_TRAINING = ("files", "sheets", "split", "label", "quantity", "keep", "drop")


def recommend_file(
    recommender: Recommender, path: Path, output: Path | None, k: int, columns: Values, **rules: Unpack[BusinessRules]
) -> None:
    _check_paths(path, output)
    source = _source(recommender, path, columns)
    is_named_as_table = matches(path.name, table_files("*")) and not matches(path.name, ["*.txt"])
    if is_named_as_table or has_header(source.one("*")):
        names, histories = _table_queries(recommender, source)
    else:
        histories = to_log(recommender.rules, read_lines(source.one("*")).to_list())
        names = pl.int_range(len(histories.log.lengths), eager=True)
    if names.is_empty():
        raise InputError(f"{path} holds no queries.")

    ranking = recommender.rank(recommender.queries(histories, **rules), k)
    write_lists(recommender, names, ranking, output)


def recommend_users(
    recommender: Recommender, path: Path, output: Path | None, k: int, **rules: Unpack[BusinessRules]
) -> None:
    """A list for each user that the file names, from their saved history."""
    _check_paths(path, output)
    users = list(dict.fromkeys(read_users(path, recommender.rules.reading.get("user"))))
    if not users:
        raise InputError(f"{path} holds no users.")
    ranking = recommender.rank(recommender.queries(recommender.histories(None, users), **rules), k)
    write_lists(recommender, pl.Series(users), ranking, output)


def _check_paths(queries: Path, output: Path | None) -> None:
    if not queries.is_file():
        raise InputError(f"{queries} is not a file.")
    if output and output.exists() and output.samefile(queries):
        raise InputError(f"The output would overwrite the queries in {queries}.")


def recommend_frame(
    recommender: Recommender, events: Frame, k: int, columns: Values | None, **rules: Unpack[BusinessRules]
) -> Any:
    """Gives a DataFrame of the same library."""
    with as_file(events, "events") as path:
        names, histories = _table_queries(recommender, _source(recommender, path, columns))
    ranking = recommender.rank(recommender.queries(histories, **rules), k)
    lists = _as_table(recommender, names, ranking)
    return lists if isinstance(events, pl.DataFrame) else lists.to_pandas()


def _source(recommender: Recommender, path: Path, columns: Values | None) -> Source:
    reading = {key: value for key, value in recommender.rules.reading.items() if key not in _READING_OF_TRAINING}
    return Source(path, ColumnSettings.parse("columns", reading, {"file_order": True}, columns))


def _as_table(recommender: Recommender, names: pl.Series, ranking: Ranking) -> pl.DataFrame:
    queries, places = np.nonzero(ranking.items >= 0)
    return pl.DataFrame(
        {
            "query": names.gather(queries),
            "rank": places + 1,
            "item": pl.Series(recommender.items).gather(ranking.items[queries, places]),
            "score": ranking.scores[queries, places],
            "source": pl.Series([recommender.name, FALLBACK]).gather(ranking.fallback[queries].astype(np.uint32)),
        }
    )


def write_lists(recommender: Recommender, names: pl.Series, ranking: Ranking, output: Path | None) -> None:
    """Write the format that the output's name promises. With no output, print CSV."""
    kind = output_format(output) if output else "csv"
    lists = _as_table(recommender, names, ranking)
    if kind != "parquet":
        lists = _with_safe_ids(lists, printed=output is None)
    if output is None:
        print(lists.write_csv(), end="")
        return
    with staged(output) as draft:
        if kind == "parquet":
            lists.write_parquet(draft)
        elif kind == "csv.gz":
            lists.write_csv(draft, compression="gzip", check_extension=False)  # its check is case-sensitive
        else:
            lists.write_csv(draft)
    notes.info("Wrote %s lists to %s.", f"{len(names):,}", output.name)


def _with_safe_ids(lists: pl.DataFrame, printed: bool) -> pl.DataFrame:
    columns = [name for name in ("query", "item") if not lists[name].dtype.is_integer()]  # lines go by their numbers
    ids = pl.concat([lists[name].unique().cast(pl.String) for name in columns]).drop_nulls()
    cells = changed_cells(ids, printed)
    return lists.with_columns(pl.col(columns).cast(pl.String).replace(cells)) if cells else lists


def _table_queries(recommender: Recommender, source: Source) -> tuple[pl.Series, Histories]:
    """One query for each session or user id, prepared as the training events were. After a gap, the latest part."""
    events = EventRows.stack([rows for rows, _ in read_files(source)]).table
    events = events.drop(name for name in ("session", "user") if name in events and not events[name].count())
    if events.is_empty() or not {"session", "user"} & set(events.columns):
        raise InputError(f"{source.path} holds no queries.")
    values = recommender.rules.sessionize | _TRAINING_ONLY
    values = {name: value for name, value in values.items() if NEEDS_COLUMN.get(name, "item") in events}
    if values.get("by") not in events.columns:
        values["by"] = "session" if "session" in events else "user"
    settings = SessionizeSettings.parse("sessionize", values)
    sessions = make_sessions(events.lazy(), settings, unordered_ties=recommender.rules.ties != "ordered")
    if skipped := sessions.record["blank_ids"] + source.dropped["no item id"]:
        notes.warning("Skipped %s rows with a blank id.", f"{skipped:,}")

    names, histories = latest_histories(recommender, sessions)
    given = [f"{name}s" for name in ("action", "rating", "time") if name in events and events[name].count()]
    return names, histories._replace(given=tuple(given))
