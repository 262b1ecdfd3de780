"""Yoochoose, from the RecSys Challenge 2015."""

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows
from nextitem.datasets.parsing.delimited import Delimited
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.tables import Tables

_TIME = "%Y-%m-%dT%H:%M:%S.%3fZ"  # polars reads `.%3f` six times faster than `%.3f`
_ACTIONS = pl.Enum(["buy", "click"])


def read(source: Source) -> Tables:
    columns = ["session", "time", "item"]
    rows = read_event_rows(source, Delimited(source.one("yoochoose-clicks.dat"), [*columns, "category"]), _clicks)
    if buys := source.optional("yoochoose-buys.dat"):
        layout = Delimited(buys, [*columns, "price", "quantity"])
        rows = rows.vstack(read_event_rows(source, layout, lambda sheet: _events(sheet, "buy", pl.lit(None))))
        source.unused_columns += ["price", "quantity"]
    labels = pl.DataFrame([rows.drop_in_place(name).rechunk() for name in ("category", "brand")])
    return Tables(rows, item_columns=Sheet.of(labels, lambda row: f"Click {row + 1}"))


def _clicks(sheet: Sheet) -> pl.DataFrame:
    """0 is an unknown category and S a special offer: neither describes the item."""
    category = sheet.required("category")
    return _events(sheet, "click", pl.when(~category.is_in(["0", "S"])).then(category))


def _events(sheet: Sheet, action: str, label: pl.Expr) -> pl.DataFrame:
    """Categories run from 1 to 12, and a longer label is a brand."""
    is_brand = label.cast(pl.String).str.len_bytes() > 2
    label = label.cast(pl.Categorical)  # a quarter of the memory
    events = pl.DataFrame([sheet.required("session"), sheet.required("item"), sheet.time("time", _TIME)])
    events = events.with_columns(action=pl.lit(action, _ACTIONS))
    return events.with_columns(category=pl.when(~is_brand).then(label), brand=pl.when(is_brand).then(label))


FORMAT = Format(
    read,
    required=("yoochoose-clicks.dat",),
    optional=("yoochoose-buys.dat",),
    page="https://www.kaggle.com/datasets/chadgostopp/recsys-challenge-2015",
    offers=("graph",),
    sessionize={"input_actions": ["click"], "target_actions": ["click"]},
    split={"protocol": "standard", "test": "1d"},
)
