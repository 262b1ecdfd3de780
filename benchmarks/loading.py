"""From a raw log to training cases, beside RecBole: one file, leave-one-out on both sides."""

import json
from pathlib import Path

import polars as pl

from benchmarks.measure import header, ours, peer, row
from nextitem.datasets.synthetic.shop import ShopSettings, generate


def compare(rows: int, work: Path) -> None:
    folder = work / "dataset" / "log"
    folder.mkdir(parents=True)
    events = generate(ShopSettings(sessions=rows // 8, mean_length=8, items=40_000)).events
    fields = {"user_id:token": "session", "item_id:token": "item", "timestamp:float": pl.col("time").dt.epoch("s")}
    events.sort("time").select(**fields).write_csv(folder / "log.inter", separator="\t")

    theirs = peer("recbole", work, "load")
    result = ours("prepare", folder, "recbole", work / "loaded", json.dumps({"protocol": "leave-one-out"}))
    seconds = sum(result.result[stage] for stage in ("ingest", "sessionize", "split"))
    header(f"Load and split {len(events):,} synthetic rows", "nextitem", "RecBole", "Ratio")
    for name, mine, other in [
        ("seconds, without imports", seconds, theirs.result["seconds"]),
        ("seconds, whole process", result.seconds, theirs.seconds),
        ("peak GB", result.gigabytes, theirs.gigabytes),
    ]:
        row(name, f"{mine:.1f}", f"{other:.1f}", f"{other / mine:.1f}")
