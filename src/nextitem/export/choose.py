"""The choose stage. It reads validation alone."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.base.console import notes
from nextitem.base.storage import read_arrays, read_manifest, write_manifest
from nextitem.data.arrays import Ragged
from nextitem.data.model_files import MANIFEST, VALIDATION
from nextitem.data.split import VALID, Split
from nextitem.evaluation.baselines import validation_ranks
from nextitem.ranking.metrics import per_query

_STANDARD_ERRORS = 2


def choose(split: Path, runs: Mapping[str, Path], monitor: str, choice_file: Path) -> str:
    """`runs` has each run's model folder. Gives the winner."""
    loaded = Split.load(split)
    targets = loaded.cases(VALID, 0).targets
    assert targets
    metric, _, k = monitor.partition("@")
    # A cascade without trees is its best source under another name.
    ranking = [name for name in runs if read_manifest(runs[name] / MANIFEST)["training"].get("trees") != 0]
    figures = {}
    for name in ranking or runs:
        kept = read_arrays(runs[name] / VALIDATION)
        rows = kept.get("cases", np.arange(len(targets.offsets) - 1))
        figures[name] = np.full(len(targets.offsets) - 1, np.nan)
        figures[name][rows] = per_query(Ragged(targets.take(rows).offsets, kept["ranks"]), int(k))[metric]
    # A cascade has learned from most validation cases, so all runs are compared on the rest.
    common = reduce(np.logical_and, (~np.isnan(values) for values in figures.values()))
    means = {name: round(float(values[common].mean()), 6) for name, values in figures.items()}
    winner = max(means, key=means.__getitem__)
    notes.info("%s wins, with %s %.4f on %s validation cases.", winner, monitor, means[winner], f"{common.sum():,}")
    choice = {"run": winner, "metric": monitor, "cases": int(common.sum()), "runs": means}
    write_manifest(choice_file, choice | _against_baselines(loaded, np.flatnonzero(common), figures[winner], monitor))
    return winner


def _against_baselines(split: Split, rows: np.ndarray, winner: np.ndarray, monitor: str) -> dict[str, Any]:
    """The simple baselines' figures on the same cases, and which of them beat the winner by more than chance would."""
    metric, _, k = monitor.partition("@")
    means = {}
    loses_to = []
    for name, ranks in validation_ranks(split, rows).items():
        figures = per_query(ranks, int(k))[metric]
        means[name] = round(float(figures.mean()), 6)
        lead = figures - winner[rows]
        if lead.mean() > _STANDARD_ERRORS * lead.std() / np.sqrt(len(lead)):
            loses_to.append(name)
    return {"baselines": means, "loses_to": loses_to}
