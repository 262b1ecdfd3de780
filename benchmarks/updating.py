"""`update` beside a stale model and a full `fit`: its time, and its accuracy on the period that follows."""

import shutil
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import Any

import polars as pl

import nextitem
from benchmarks.measure import header, row
from nextitem.pipeline.assignments import parse_assignments
from nextitem.pipeline.fit import BLOCKS

_STEP = 0.02  # the share of all rows that one update adds
_TESTED = 0.06
_IN_A_ROW = 14
_WARM_UP = 0.1


class Periods:
    """A log, cut at shares of its rows. Each part is written as a file of the log's own type."""

    def __init__(self, path: Path, time: str, work: Path) -> None:
        file = next(path.glob("events.*")) if path.is_dir() else path
        self._is_parquet = file.suffix == ".parquet"
        self._rows = pl.read_parquet(file) if self._is_parquet else pl.read_csv(file, infer_schema=False)
        numbers = self._rows[time].cast(pl.Float64, strict=False)
        clock = self._rows[time] if numbers.has_nulls() else numbers  # text must be in ISO order
        self._shares = (clock.rank("min") - 1) / len(clock)  # rows with one time stay together
        self._items = list(file.parent.glob("items.*"))
        self._work = work

    def part(self, start: float, end: float) -> Path:
        """A part that starts the log has the catalogue beside it."""
        folder = self._work / f"{start:.2f}-{end:.2f}"
        folder.mkdir(exist_ok=True)
        rows = self._rows.filter(self._shares.is_between(round(start, 2), round(end, 2), "left"))
        if self._is_parquet:
            rows.write_parquet(folder / "events.parquet")
        else:
            rows.write_csv(folder / "events.csv")
        for file in self._items if start == 0 else ():
            shutil.copyfile(file, folder / file.name)
        return folder


def report(path: Path, time: str, model: str, end: float, seeds: range, assignments: list[str], work: Path) -> None:
    """The log is used up to the share `end`, so that settings can be chosen on an earlier period."""
    periods = Periods(path, time, work)
    settings = parse_assignments(assignments, BLOCKS)
    now = end - _TESTED
    tested = periods.part(now, end)
    folder = work / "model"

    def fit(until: float, seed: int) -> float:
        given = settings | {"train": settings["train"] | {"seed": seed}}
        return _seconds(nextitem.fit, periods.part(0, until), None, model, folder, given)

    def update(start: float) -> float:
        return _seconds(nextitem.update, folder, periods.part(start, start + _STEP))

    def line(seed: int, label: str, seconds: float, full: dict[str, float] | None = None) -> dict[str, float]:
        figures = nextitem.evaluate(folder, tested)["metrics"] | {"seconds": seconds}
        full = full or figures
        cells = [
            f"{100 * figures[name]:.2f} ({figures[name] / full[name] - 1:+.1%})" for name in ("recall@20", "ndcg@20")
        ]
        row(seed, label, f"{seconds:.1f} ({seconds / full['seconds']:.1%})", *cells)
        return figures

    fit(_WARM_UP, 0)  # start-up: the imports, and the loading of compiled code
    update(_WARM_UP)
    header("Seed", "Model", "CPU seconds", "Recall@20", "NDCG@20")
    for seed in seeds:
        full = line(seed, "Full `fit`", fit(now, seed))
        for count in 1, _IN_A_ROW:
            first = now - count * _STEP
            line(seed, f"Stale, without the newest {count * _STEP:.0%}", fit(first, seed), full)
            seconds = [update(first + step * _STEP) for step in range(count)]
            line(seed, f"After {count} of `update`", sum(seconds) / count, full)


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    started = process_time()
    function(*arguments)
    return process_time() - started
