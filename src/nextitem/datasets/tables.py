"""The tables that every format is read into."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from nextitem.base.storage import read_manifest, write_manifest

if TYPE_CHECKING:
    from nextitem.datasets.parsing.sheet import Sheet

ATTRIBUTE = "attribute."  # the prefix of the items' attribute columns, each a list of strings
VECTOR = "vector."  # and of their columns of vectors, each a list of floats
ENTITY_VECTORS = "vectors.parquet"
_TEXT = pl.String()
_FLAG = pl.Boolean()
ITEMS = pl.Schema({"item": _TEXT, "title": _TEXT, "text": _TEXT, "taxonomy": pl.List(_TEXT), "image": _TEXT})
TRIPLES = pl.Schema({"head": _TEXT, "relation": _TEXT, "tail": _TEXT, "head_is_item": _FLAG, "tail_is_item": _FLAG})
IMPRESSIONS = pl.Schema(
    {
        "user": _TEXT,
        "time": pl.Datetime("us"),
        "clicked": pl.List(pl.Categorical),  # these are events too
        "skipped": pl.List(pl.Categorical),
        "is_test": pl.Boolean(),  # by the publisher's own split
    }
)
TAXONOMY = "taxonomy"  # the relation from an item to its finest category
SYNTHETIC_MARK = "SYNTHETIC.txt"  # a file of this name among a dataset's files marks all its results


def category_entity(path: pl.Expr) -> pl.Expr:
    """The name in the triples of the category at the end of a list of levels."""
    return pl.lit(f"{TAXONOMY}:") + path.list.join(" > ")


@dataclass
class Tables:
    """`events` keeps file order. It has `item`, and where known `session`, `user`, `time`, `position`, `action`,
    `rating`, `part` and `is_target`. With neither `time` nor `position`, its rows are oldest first.
    """

    events: pl.DataFrame
    items: list[pl.DataFrame] = field(default_factory=list)  # pieces of the items table; earlier ones win
    item_columns: Sheet | None = None  # beside the events, row by row; they fill the gaps of `items`
    triples: list[pl.DataFrame] = field(default_factory=list)
    vectors: pl.DataFrame | None = None  # pretrained, for entities and relations: kind, name, vector
    impressions: pl.DataFrame = field(default_factory=IMPRESSIONS.to_frame)
    given_split: bool = False  # the files' own split is the default protocol
    retired: list[str] = field(default_factory=list)  # items of the events that have left the catalogue

    def with_rows(self, kept: pl.Series) -> Tables:
        item_columns = None if self.item_columns is None else self.item_columns.filter(kept)
        return replace(self, events=self.events.filter(kept), item_columns=item_columns)


@dataclass(frozen=True)
class Facts:
    """What later stages need to know about the files, without knowing their format."""

    events: int
    rows_read: dict[str, int]
    dropped: dict[str, int]
    unused_columns: list[str]
    synthetic: bool
    reading: dict[str, Any]
    sessionize: dict[str, Any]  # the format's default settings for the next two stages
    split: dict[str, Any]
    unreadable_values: dict[str, int] = field(default_factory=dict)  # by column; they count as missing
    own_log: bool = False  # it follows no paper, so its ties have no order and its actions no known meaning
    retired: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        write_manifest(folder / "facts.json", vars(self))

    @classmethod
    def load(cls, folder: Path) -> Facts:
        return cls(**read_manifest(folder / "facts.json"))
