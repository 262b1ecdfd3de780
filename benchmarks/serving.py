"""`recommend` on a trained model: one query at a time from Python, and a whole file from the command line."""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np

import nextitem
from benchmarks.measure import header, measure, row

TIMED_QUERIES = 500


def report(sessions_file: Path, models: list[Path], work: Path) -> None:
    sessions = [line.split() for line in sessions_file.read_text().splitlines()]
    prefixes = [items[:end] for items in sessions for end in range(1, len(items))]
    (work / "prefixes.txt").write_text("".join(" ".join(prefix) + "\n" for prefix in prefixes))
    header("Model", "One query, median", "99th percentile", f"{len(prefixes):,} prefixes, whole command")
    for folder in models:
        recommender, seconds = nextitem.load(folder), []
        for prefix in prefixes[:: max(1, len(prefixes) // TIMED_QUERIES)]:
            started = perf_counter()
            recommender.recommend(prefix)
            seconds.append(perf_counter() - started)
        files = "--input", work / "prefixes.txt", "--output", work / "top.csv"
        whole = measure(Path(sys.executable).with_name("nextitem"), "recommend", folder, *files)
        latencies = (f"{1000 * value:.1f} ms" for value in np.quantile(seconds, [0.5, 0.99]))
        row(f"`{recommender.name}`", *latencies, f"{whole.seconds:.0f} s")
