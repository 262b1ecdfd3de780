"""The choose stage. It reads validation alone."""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.core.arrays import Ragged
from nextitem.core.console import notes
from nextitem.core.model_files import MANIFEST, VALIDATION
from nextitem.core.split import VALID, Split
from nextitem.core.storage import digest, read_arrays, read_manifest, write_manifest
from nextitem.evaluation.metrics import per_query
from nextitem.export.settings import ExportSettings
from nextitem.project.params import DATA, MODELS, Params


def choose(params: Params, settings: ExportSettings, choice_file: Path, recipe_file: Path) -> None:
    """The recipe tells of the winner alone, so a change among the others retrains nothing."""
    targets = Split.load(DATA / settings.dataset / "split").cases(VALID, 0).targets
    assert targets
    names, (metric, _, k) = settings.contenders(params), settings.metric.partition("@")
    # A cascade without trees is its best source under another name.
    ranking = [name for name in names if read_manifest(MODELS / name / MANIFEST)["training"].get("trees") != 0]
    figures = {}
    for name in ranking or names:
        kept = read_arrays(MODELS / name / VALIDATION)
        rows = kept.get("cases", np.arange(len(targets.offsets) - 1))
        figures[name] = np.full(len(targets.offsets) - 1, np.nan)
        figures[name][rows] = per_query(Ragged(targets.take(rows).offsets, kept["ranks"]), int(k))[metric]
    # A cascade has learned from most validation cases, so all runs are compared on the rest.
    common = reduce(np.logical_and, (~np.isnan(values) for values in figures.values()))
    means = {name: round(float(values[common].mean()), 6) for name, values in figures.items()}
    winner = max(means, key=means.__getitem__)
    notes.info(
        "%s wins, with %s %.4f on %s validation cases.", winner, settings.metric, means[winner], f"{common.sum():,}"
    )
    write_manifest(choice_file, {"run": winner, "metric": settings.metric, "cases": int(common.sum()), "runs": means})
    write_manifest(recipe_file, _recipe(params, winner))


def _recipe(params: Params, run: str) -> dict[str, Any]:
    entry = params.run(run)
    return {
        "run": run,
        "sha256": digest(MODELS / run / MANIFEST),
        "features": {path.name: params.entry(params.block_of(path.name), path.name) for path in entry.features},
        "sources": [_recipe(params, source.name) for source in entry.sources],
    }
