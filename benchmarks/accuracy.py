"""Test figures of `nextitem fit` over seeds."""

import json
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from benchmarks.measure import fit, header, row

METRICS = ("recall@20", "mrr@20", "ndcg@20", "recall@10", "ndcg@10")


def report(path: Path, format_name: str, models: list[str], seeds: range, settings: list[str]) -> None:
    header(f"On {path.name}, {len(seeds)} seeds", *METRICS, "Slowest `fit`", "Peak memory")
    for model in models:
        runs, results = [], []
        for seed in seeds:
            with TemporaryDirectory() as out:
                runs.append(fit(path, format_name, model, Path(out), f"train.seed={seed}", *settings))
                results.append(json.loads(Path(out, "metrics.json").read_text()))
        slowest, largest = max(run.seconds for run in runs), max(run.gigabytes for run in runs)
        row(f"`{model}`", *figures(results), f"{slowest:.0f} s", f"{largest:.2f} GB")


def figures(results: list[dict[str, float]]) -> list[str]:
    return [_spread([100 * result[name] for result in results]) for name in METRICS]


def _spread(values: list[float]) -> str:
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")
