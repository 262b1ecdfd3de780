"""Diginetica, from the CIKM Cup 2016."""

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows, read_item_rows, with_header
from nextitem.datasets.items import attributes, single
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.values import without_missing
from nextitem.datasets.tables import Tables

_ACTIONS = pl.Enum(["purchase", "view"])


def read(source: Source) -> Tables:
    events = _events(source, source.one("train-item-views.csv"), "view")
    if purchases := source.optional("train-purchases.csv"):
        events = pl.concat([events, _events(source, purchases, "purchase")])
        source.unused_columns.append("ordernumber")
    # There is a date, and `timeframe`, the milliseconds since the session began, but no time of day. Each session
    # starts at midnight on the date of its last view in the file, which is how the papers date it.
    day = pl.coalesce(pl.col("day").filter(pl.col("action") == "view").last(), pl.col("day").last()).over("session")
    events = events.with_columns(time=day + pl.duration(milliseconds="timeframe")).drop("day", "timeframe")

    items = []
    if file := source.optional("product-categories.csv"):
        categories = read_item_rows(source, with_header(file, ["itemId", "categoryId"], ";"), "itemId")
        items.append(categories.select("item", taxonomy=single(pl.col("categoryId"))))
    if file := source.optional("products.csv"):
        products = read_item_rows(
            source, with_header(file, ["itemId", "pricelog2", "product.name.tokens"], ";"), "itemId"
        )
        tokens = pl.col("product.name.tokens").str.replace_all(",", " ")  # hashed words
        items.append(products.select("item", *attributes(price=single(pl.col("pricelog2"))), text=tokens))
    return Tables(events, items)


def _events(source: Source, file: TextFile, action: str) -> pl.DataFrame:
    def convert(sheet: Sheet) -> pl.DataFrame:
        return pl.select(
            session=sheet.required("sessionId"),
            user=without_missing(sheet["userId"]),
            item=sheet.required("itemId"),
            timeframe=sheet.number("timeframe"),
            day=sheet.time("eventdate", "%Y-%m-%d"),
        ).with_columns(action=pl.lit(action, _ACTIONS))

    layout = with_header(file, ["sessionId", "userId", "itemId", "timeframe", "eventdate"], ";")
    return read_event_rows(source, layout, convert)


FORMAT = Format(
    read,
    required=("train-item-views.csv",),
    optional=("train-purchases.csv", "products.csv", "product-categories.csv"),
    page="https://competitions.codalab.org/competitions/11161",
    offers=("graph",),
    sessionize={"input_actions": ["view"], "target_actions": ["view"]},
    split={"protocol": "standard", "test": "7d", "date_unit": "1d"},
)
