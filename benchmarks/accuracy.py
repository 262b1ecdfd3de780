"""Test figures of `nextitem fit` with default settings, over seeds."""

import json
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from benchmarks.measure import fit, header, row

METRICS = ("recall@20", "mrr@20", "recall@10", "ndcg@10")


def report(path: Path, format_name: str, models: list[str], seeds: int) -> None:
    header(f"On {path.name}, {seeds} seeds", *METRICS, "Slowest `fit`", "Peak memory")
    for model in models:
        runs, results = [], []
        for seed in range(seeds):
            with TemporaryDirectory() as out:
                runs.append(fit(path, format_name, model, Path(out), f"train.seed={seed}"))
                results.append(json.loads(Path(out, "metrics.json").read_text()))
        figures = [_spread([100 * result[name] for result in results]) for name in METRICS]
        slowest, largest = max(run.seconds for run in runs), max(run.gigabytes for run in runs)
        row(f"`{model}`", *figures, f"{slowest:.0f} s", f"{largest:.2f} GB")


def _spread(values: list[float]) -> str:
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")
