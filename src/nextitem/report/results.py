"""One dataset's runs, read from what the evaluate stage left."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.base.storage import read_arrays, read_json
from nextitem.base.timings import seconds_of
from nextitem.data.arrays import Ragged
from nextitem.ranking.metrics import per_query_at
from nextitem.ranking.ranks import MISS
from nextitem.report.statistics import Resampler


@dataclass(frozen=True)
class Result:
    name: str
    model: str
    metrics: dict[str, Any]
    sums: dict[str, np.ndarray]  # of each metric that has a value for every query, by group; the mean over seeds
    hits: np.ndarray  # for each target, the share of seeds that list it
    curve: list[dict[str, float]]
    unfinished: bool  # its best epoch was its last
    seconds: float | None
    examples: list[dict[str, Any]]  # the same cases for every run, each with this run's list


class Results:
    def __init__(
        self, dataset: str, dataset_path: Path, models: Mapping[str, str], metric: str | None, root: Path
    ) -> None:
        """`models` has the model of each run. A run that was removed leaves its files, so no folder is listed."""
        metrics, ranks = root / "metrics", root / "ranks"
        self._root = root
        self.dataset = dataset
        self.dataset_path = dataset_path
        self.summary = read_json(metrics / "datasets" / f"{dataset}.json")
        figures = {name: read_json(metrics / "runs" / f"{name}.json") for name in models}
        first = next(iter(models))
        self.cases = read_arrays(ranks / f"{first}.safetensors")
        self.periods: dict[str, list[str]] = read_json(ranks / f"{first}.json")["periods"]
        self.actions = list(figures[first].get("by_action", ()))  # in the order of their numbers in `cases`
        self.resampler = Resampler(self.cases["owners"])
        self._cutoffs = sorted(int(key.partition("@")[2]) for key in figures[first] if key.startswith("recall@"))
        if "auc" in figures[first]:
            self.k, self.metric, columns = 5, metric or "auc", ["auc", "mrr", "ndcg@5", "ndcg@10"]
        else:
            self.k = k = self._cutoffs[-1]
            self.metric = metric or f"recall@{k}"
            columns = [*(f"recall@{each}" for each in self._cutoffs[-2:]), f"mrr@{k}", f"ndcg@{k}", f"coverage@{k}"]
            if any(f"cold_recall@{k}" in each for each in figures.values()):
                columns += [f"warm_recall@{k}", f"cold_recall@{k}"]
        self.columns = list(dict.fromkeys([self.metric, *columns]))
        self.runs = {
            name: self._result(name, models[name], figures[name], metrics / "curves" / name, ranks)
            for name in sorted(models, key=lambda name: -figures[name][self.metric])
        }

    def _result(self, name: str, model: str, figures: dict[str, Any], curves: Path, ranks: Path) -> Result:
        arrays = read_arrays(ranks / f"{name}.safetensors")
        seeds = zip(arrays["ranks"], arrays.get("beaten", [None] * len(arrays["ranks"])), strict=True)
        by_seed = [per_query_at(Ragged(arrays["offsets"], own), self._cutoffs, beaten) for own, beaten in seeds]
        tested = [column for column in self.columns if column in by_seed[0]]
        sums = {key: self.resampler.sums(np.mean([each[key] for each in by_seed], axis=0)) for key in tested}
        hits = ((arrays["ranks"] != MISS) & (arrays["ranks"] <= self.k)).mean(0, np.float32)
        with (curves / "validation.csv").open() as file:
            curve = [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]
        best, planned = arrays["epochs"]
        return Result(
            name,
            model,
            figures,
            sums,
            hits,
            curve,
            bool(best == planned),
            seconds_of(self._root, arrays["model"].tobytes().hex()),
            read_json(ranks / f"{name}.json")["examples"],
        )

    @property
    def heading(self) -> str:
        return self.dataset + " (synthetic: says nothing about real data)" * self.summary["synthetic"]

    @property
    def protocol(self) -> str:
        seen = "left out" if self.summary["exclude_seen"] else "allowed"
        sizes = "{items:,} items, {train_cases:,} training cases, {test_cases:,} test cases".format(**self.summary)
        return f"{self.summary['question']} Split: {self.summary['protocol']}; {sizes}; seen items are {seen}."
