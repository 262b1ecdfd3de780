"""What the items table offers to encode."""

from pathlib import Path

import polars as pl

from nextitem.base.errors import InputError

_LACKING = {
    "text": "text: give the items a `title` or `description`, or name a column in columns.text",
    "image": "pictures: put them in images/<item>.jpg, or give the items an `image` column of paths or URLs",
    "taxonomy": "taxonomy: give the items a `category`, such as a > b > c",
}


def lacking(column: str) -> InputError:
    return InputError(f"This dataset has no {_LACKING[column]}.")


def has_column(tables: Path, column: str) -> bool:
    return pl.read_parquet(tables / "items.parquet", columns=[column], glob=False)[column].count() > 0


def read_column(tables: Path, column: str) -> pl.DataFrame:
    """Each item with its value, which may be null. Refuses a dataset in which no item has one."""
    if not has_column(tables, column):
        raise lacking(column)
    return pl.read_parquet(tables / "items.parquet", columns=["item", column], glob=False)
