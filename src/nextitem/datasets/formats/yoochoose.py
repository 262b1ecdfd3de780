"""Yoochoose, from the RecSys Challenge 2015."""

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows
from nextitem.datasets.items import attributes, single
from nextitem.datasets.parsing.delimited import Delimited
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.tables import Tables

_TIME = "%Y-%m-%dT%H:%M:%S.%3fZ"  # polars reads `.%3f` six times faster than `%.3f`
_ACTIONS = pl.Enum(["buy", "click"])


def read(source: Source) -> Tables:
    labels = []

    def clicks(sheet: Sheet) -> pl.DataFrame:
        # 0 is an unknown category and S a special offer: neither describes the item.
        labelled = sheet.frame.filter(~sheet.required("category").is_in(["0", "S"]))
        labels.append(labelled.select("item", "category").unique(maintain_order=True))
        return _events(sheet, "click")

    columns = ["session", "time", "item"]
    events = [read_event_rows(source, Delimited(source.one("yoochoose-clicks.dat"), [*columns, "category"]), clicks)]
    if buys := source.optional("yoochoose-buys.dat"):
        layout = Delimited(buys, [*columns, "price", "quantity"])
        events.append(read_event_rows(source, layout, lambda sheet: _events(sheet, "buy")))
        source.unused_columns += ["price", "quantity"]

    label = single(pl.col("category"))
    is_brand = pl.col("category").str.len_bytes() > 2  # categories run from 1 to 12
    columns_of_items = (
        pl.when(~is_brand).then(label).alias("taxonomy"),
        *attributes(brand=pl.when(is_brand).then(label)),
    )
    return Tables(pl.concat(events), [pl.concat(labels).unique(maintain_order=True).select("item", *columns_of_items)])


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
