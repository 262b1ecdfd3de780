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
    def clicks(sheet: Sheet) -> pl.DataFrame:
        # 0 is an unknown category and S a special offer: neither describes the item. Categories run from 1 to 12.
        # As categories, the labels take a quarter of the memory.
        label = pl.when(~sheet.required("category").is_in(["0", "S"])).then(sheet["category"].cast(pl.Categorical))
        is_brand = sheet["category"].str.len_bytes() > 2
        labels = {"category": pl.when(~is_brand).then(label), "brand": pl.when(is_brand).then(label)}
        return _events(sheet, "click").with_columns(**labels)

    columns = ["session", "time", "item"]
    pieces = [read_event_rows(source, Delimited(source.one("yoochoose-clicks.dat"), [*columns, "category"]), clicks)]
    if buys := source.optional("yoochoose-buys.dat"):
        layout = Delimited(buys, [*columns, "price", "quantity"])
        pieces.append(read_event_rows(source, layout, lambda sheet: _events(sheet, "buy")))
        source.unused_columns += ["price", "quantity"]
    rows = pl.concat(pieces, how="diagonal")
    labels = Sheet.of(rows.select("category", "brand"), lambda row: f"Click {row + 1}")
    return Tables(rows.drop("category", "brand"), item_columns=labels)


def _events(sheet: Sheet, action: str) -> pl.DataFrame:
    columns = sheet.required("session"), sheet.required("item"), sheet.time("time", _TIME)
    return pl.DataFrame(columns).with_columns(action=pl.lit(action, _ACTIONS))


FORMAT = Format(
    read,
    required=("yoochoose-clicks.dat",),
    optional=("yoochoose-buys.dat",),
    page="https://www.kaggle.com/datasets/chadgostopp/recsys-challenge-2015",
    offers=("graph",),
    sessionize={"input_actions": ["click"], "target_actions": ["click"]},
    split={"protocol": "standard", "test": "1d"},
)
