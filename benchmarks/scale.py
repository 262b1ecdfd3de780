"""Raw files to split, on generated files with about the real datasets' numbers of rows, items and users."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import header, ours, row

FULL_SIZE = {
    "yoochoose": {"sessions": 9_250_000, "mean_length": 3.57, "items": 52_739, "users": 1, "days": 183},
    "jdata": {"sessions": 9_200_000, "mean_length": 4, "items": 378_457, "users": 1_608_707, "days": 74},
    "kkbox": {"sessions": 740_000, "mean_length": 10, "items": 2_296_833, "users": 30_755, "days": 180},
    "movielens": {"sessions": 1_150_000, "mean_length": 10, "items": 10_681, "users": 69_878, "days": 5000},
    "mind": {"sessions": 2_610_000, "mean_length": 22, "items": 104_151, "users": 750_000, "days": 7},
    "diginetica": {"sessions": 310_000, "mean_length": 4, "items": 184_047, "users": 88_000, "days": 152},
}


def report(formats: list[str], share: float) -> None:
    header("Synthetic files", "MB", "Events", "Ingest", "Sessionize", "Split", "Whole process", "Peak memory")
    for name in formats:
        sizes = FULL_SIZE[name] | {
            key: max(20, round(FULL_SIZE[name][key] * share)) for key in ("sessions", "users", "items")
        }
        with TemporaryDirectory() as work:
            raw = Path(work, "raw")
            ours("generate", raw, name, json.dumps(sizes))
            megabytes = sum(file.stat().st_size for file in raw.rglob("*")) / 1e6
            run = ours("prepare", raw, name, work)
        seconds = (f"{value:.1f} s" for value in (*map(run.result.get, ("ingest", "sessionize", "split")), run.seconds))
        row(name, f"{megabytes:,.0f}", f"{run.result['events']:,}", *seconds, f"{run.gigabytes:.1f} GB")
