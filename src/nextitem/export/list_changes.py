"""How much the lists differ between two releases."""

from pathlib import Path
from typing import Any

import polars as pl

_MOST_ENTRIES = 2_000_000  # of longer files, a sample of the lists is compared


def list_changes(old: Path | None, new: Path) -> dict[str, dict[str, Any]]:
    """The figures of each file in the folder `new`, by its name without the suffix, such as `users`."""
    before = {} if old is None else _files(old)
    changes = {}
    for name, lists in _files(new).items():
        changes[name] = _sizes(lists)
        if name in before:
            earlier = _sizes(before[name])
            changes[name] |= {f"{key}_before": value for key, value in earlier.items()}
            changes[name] |= _differences(before[name], lists, max(earlier["entries"], changes[name]["entries"]))
    return changes


def _files(folder: Path) -> dict[str, pl.LazyFrame]:
    tables = {file.stem: pl.scan_csv(file, infer_schema=False, glob=False) for file in folder.glob("[!.]*.csv")}
    tables |= {file.stem: pl.scan_parquet(file, glob=False) for file in folder.glob("[!.]*.parquet")}
    columns = pl.col("query", "rank", "item").cast(pl.String)
    return {name: tables[name].select(columns) for name in sorted(tables, reverse=True)}


def _sizes(lists: pl.LazyFrame) -> dict[str, Any]:
    sizes = lists.select(entries=pl.len(), lists=(pl.col("rank") == "1").sum(), items=pl.col("item").n_unique())
    return sizes.collect(engine="streaming").row(0, named=True)


def _differences(old: pl.LazyFrame, new: pl.LazyFrame, entries: int) -> dict[str, Any]:
    """Among the queries that have a list in both."""
    in_sample = pl.col("query").hash() % (1 + entries // _MOST_ENTRIES) == 0
    old = old.filter(in_sample).rename({"rank": "old_rank"})
    both = new.filter(in_sample).join(old, "query", "semi").join(old, ["query", "item"], "left")
    shares = both.select(
        new_entries=pl.col("old_rank").is_null().mean(),
        new_first_items=pl.col("old_rank").ne_missing("1").filter(pl.col("rank") == "1").mean(),
    )
    return shares.select(pl.all().round(4)).collect(engine="streaming").row(0, named=True)
