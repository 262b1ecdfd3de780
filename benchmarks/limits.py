"""Three synthetic extremes: very many events, very many items, and one very long session."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import NEXTITEM, fit, header, measure, ours, row
from benchmarks.scale import FULL_SIZE
from benchmarks.speed import ONE_EPOCH


def events(models: list[str], work: Path) -> None:
    ours("generate", work / "raw", "yoochoose", json.dumps(FULL_SIZE["yoochoose"]))
    header("Yoochoose's full size", "Cases", "The epoch", "The whole `fit`, with a refit", "Peak memory")
    for model in models:
        run = fit(work / "raw", "yoochoose", model, work / "model", "train.epochs=1")
        cases = json.loads((work / "model" / "data.json").read_text())["train_cases"]
        epoch = "".join(re.findall(r"train epoch 1/1: (\S+ s)", run.notes))
        row(f"`{model}`", f"{cases:,}", epoch, f"{run.seconds:.0f} s", f"{run.gigabytes:.1f} GB")


def items(models: list[str], work: Path) -> None:
    random, count, length = np.random.default_rng(0), 1_000_000, 4
    visits = np.concatenate([random.permutation(count) for _ in range(2)])
    _fit_all(
        "A million items, 2 M events",
        np.arange(len(visits)) // length,
        visits,
        models,
        work,
        "split.test=0.005",
        "split.valid=0.005",
    )


def session(models: list[str], work: Path) -> None:
    """The long one reaches through training, validation and test."""
    random = np.random.default_rng(0)
    sessions = np.where(np.arange(200_000) % 2, -1, np.arange(200_000) // 10)
    _fit_all("One session of 100,000 events", sessions, random.integers(5000, size=len(sessions)), models, work)


def _fit_all(
    title: str, sessions: np.ndarray, visits: np.ndarray, models: list[str], work: Path, *settings: str
) -> None:
    times = 1_700_000_000 + np.arange(len(visits))
    frame, shop = pl.DataFrame({"session": sessions, "item": visits, "time": times}), work / "shop"
    shop.mkdir()
    frame.write_parquet(shop / "events.parquet")
    item = pl.col("item")
    contents = {
        "category": pl.format("c{} > c{}", item % 10, item % 100),
        "title": pl.format("w{} w{}", item % 7, item % 90),
    }
    frame.select(item.unique().sort()).with_columns(**contents).write_parquet(shop / "items.parquet")
    longest = frame.filter(pl.col("session") == pl.col("session").mode().first())["item"]
    (work / "query.txt").write_text(" ".join(map(str, longest)))
    header(title, "`fit`, one epoch", "Peak memory", "`recommend` for the longest session")
    for model in models:
        run = fit(shop, "table", model, work / "model", *ONE_EPOCH, *settings)
        asked = measure(NEXTITEM, "recommend", work / "model", "--input", work / "query.txt")
        row(f"`{model}`", f"{run.seconds:.0f} s", f"{run.gigabytes:.1f} GB", f"{asked.seconds:.1f} s")
