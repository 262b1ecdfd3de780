"""The items table's categories and attributes, in a split's item numbers."""

from pathlib import Path

import numpy as np
import polars as pl

from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.labels import CATEGORY, Labels
from nextitem.datasets.tables import ATTRIBUTE

_LEVELS = " > "


def read_labels(tables: Path, item_ids: list[str]) -> Labels:
    """They come from the tables and not from the split's content, since a rule must hold for held-out values too."""
    numbers = pl.LazyFrame({"item": item_ids}).with_row_index("number")
    items = pl.scan_parquet(tables / "items.parquet", glob=False).drop("title", "text", "image")
    table = numbers.join(items, "item", "left", maintain_order="left").collect()
    pairs = {
        name.removeprefix(ATTRIBUTE): table.select("number", value=name).explode("value")
        for name in table.columns
        if name.startswith(ATTRIBUTE)
    }
    pairs[CATEGORY] = pl.concat([_category_pairs(table), *([pairs[CATEGORY]] if CATEGORY in pairs else [])])

    values = {}
    lengths = [np.empty(0, np.uint32)]
    members = [np.empty(0, np.uint32)]
    for attribute in sorted(pairs):
        rows = pairs[attribute].filter(pl.col("value") != "")
        groups = rows.group_by("value").agg(pl.col("number").unique().sort()).sort("value")
        if len(groups):
            values[attribute] = groups["value"].to_list()
            lengths.append(groups["number"].list.len().to_numpy())
            members.append(groups["number"].explode().to_numpy())
    paths = table["taxonomy"].list.join(_LEVELS).replace("", None)
    categories = paths.rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1
    lists = Ragged(offsets_of(np.concatenate(lengths)), np.concatenate(members).astype(np.int32))
    return Labels.of(categories, lists, values)


def _category_pairs(table: pl.DataFrame) -> pl.DataFrame:
    """An item in `Men > Shoes` is in `Men`, in `Shoes` and in `Men > Shoes`."""
    path = pl.col("taxonomy")
    depth = table.select(path.list.len().max()).item() or 0
    beginnings = [table.select("number", value=path.list.head(n + 1).list.join(_LEVELS)) for n in range(1, depth)]
    return pl.concat([table.select("number", value=path).explode("value"), *beginnings])
