"""A blind check on UCI Online Retail: fit on the rows before a date, and score against the next 28 days' purchases."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import nextitem
from benchmarks.measure import fit, header, row

CUTS = ("2011-07-01", "2011-10-01", "2011-11-11")
_K = 20


def report(path: Path, models: list[str], cuts: list[str], settings: list[str], work: Path) -> None:
    lines = pl.read_csv(path, infer_schema=False).with_columns(pl.col("InvoiceDate").str.to_datetime())
    lines = lines.filter(
        pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0, pl.col("StockCode").str.contains(r"^\d")
    )
    header("Cut", "Customers", "Model", f"Recall@{_K}", f"NDCG@{_K}", f"Its own test recall@{_K}", "`fit`")
    for cut in map(datetime.fromisoformat, cuts):
        before = lines.filter(pl.col("InvoiceDate") < cut)
        after = lines.filter(pl.col("InvoiceDate").is_between(cut, cut + timedelta(days=28), "left"))
        bought = after.join(before, "CustomerID", "semi").group_by("CustomerID").agg(pl.col("StockCode").unique())
        before.write_parquet(work / "orders.parquet")
        for name in models:
            seconds = fit(work / "orders.parquet", "table", name, work / name, *settings).seconds
            model = nextitem.load(work / name)
            lists = model.recommend_many(users=bought["CustomerID"], k=_K)
            recall, ndcg = _figures([[entry.item for entry in found] for found in lists], bought["StockCode"].to_list())
            own = model.metrics[f"recall@{_K}"]
            row(
                cut.date(),
                len(bought),
                f"`{name}`",
                *(f"{100 * each:.1f}" for each in (recall, ndcg, own)),
                f"{seconds:.0f} s",
            )


def _figures(lists: list[list[str]], wanted: list[list[str]]) -> tuple[float, float]:
    hits = np.array([np.isin(found, items) for found, items in zip(lists, wanted, strict=True)])
    counts = np.array([len(items) for items in wanted])
    gains = 1 / np.log2(np.arange(_K) + 2)
    return (hits.sum(1) / counts).mean(), (hits @ gains / gains.cumsum()[np.minimum(counts, _K) - 1]).mean()
