"""JDATA, JD.com's 2019 competition."""

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows, read_item_rows, with_header
from nextitem.datasets.items import attributes, single
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.tables import Tables

# The names are our reading of the codes.
_ACTIONS = {"1": "view", "2": "order", "3": "follow", "4": "comment", "5": "cart"}


def read(source: Source) -> Tables:
    layout = with_header(source.one("jdata_action.csv"), ["user_id", "sku_id", "action_time", "type"])
    tables = Tables(read_event_rows(source, layout, _actions))
    source.unused_columns += [name for name in layout.columns if name == "module_id"]
    if file := source.optional("jdata_product.csv"):
        layout = with_header(file, ["sku_id", "brand", "shop_id", "cate", "market_time"])
        year = pl.col("market_time").str.head(4)
        described = attributes(brand=single(pl.col("brand")), shop=single(pl.col("shop_id")), year=single(year))
        products = read_item_rows(source, layout, "sku_id")
        tables.items.append(products.select(*described, "item", taxonomy=single(pl.col("cate"))))
    return tables


def _actions(sheet: Sheet) -> pl.DataFrame:
    def name(codes: pl.Series) -> pl.Series:
        return codes.replace_strict(_ACTIONS, default=None, return_dtype=pl.Enum(list(_ACTIONS.values())))

    sheet = sheet.with_columns(pl.col("action_time").str.strip_suffix(".0"))
    return pl.select(
        user=sheet.required("user_id"),
        item=sheet.required("sku_id"),
        time=sheet.time("action_time", "%Y-%m-%d %H:%M:%S"),
        action=sheet.parsed("type", name, "an action from 1 to 5"),
    )


FORMAT = Format(
    read,
    required=("jdata_action.csv",),
    optional=("jdata_product.csv",),
    page="https://jdata.jd.com/html/detail.html?id=8",
    offers=("graph", "actions"),
    sessionize={"gap": "1h", "drop_duplicates": True},
    split={"protocol": "standard", "min_item_count": 3},
)
