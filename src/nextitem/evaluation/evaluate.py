"""The evaluate stage: the only place where test cases are read."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from nextitem.core.errors import InputError
from nextitem.core.settings import Settings
from nextitem.core.split import TEST, Split
from nextitem.core.storage import write_arrays, write_json
from nextitem.evaluation.metrics import measure
from nextitem.evaluation.ranking import MISS
from nextitem.models.parts.saved import Trained

_Cutoffs = Annotated[tuple[PositiveInt, ...], BeforeValidator(lambda k: [k] if isinstance(k, int) else k)]


class EvaluateSettings(Settings):
    k: _Cutoffs = Field((5, 10, 20), min_length=1)


def evaluate(
    split_folder: Path, model_folder: Path, settings: EvaluateSettings, metrics_file: Path, ranks_file: Path
) -> dict[str, Any]:
    split, trained = Split.load(split_folder), Trained.load(model_folder)
    known = len(trained.item_ids)
    if split.item_ids[:known] != trained.item_ids:
        raise InputError(f"The model in {model_folder} was trained on another split than {split_folder}.")
    cases = split.cases(TEST, known, trained.blank)
    assert cases.targets
    ranking = replace(trained.ranker, exclude_seen=split.rules.exclude_seen).rank(cases, max(10, *settings.k))

    cutoffs = sorted({*settings.k, *((5, 10) if split.impressions else ())})
    figures = measure(ranking, cases.targets, cutoffs, known - len(trained.blank))
    unseen = np.append(trained.popularity, 0)[np.minimum(cases.targets.values, known)] == 0
    figures["unseen_targets"] = float(unseen.mean())
    if unseen.any() and np.count_nonzero(trained.popularity == 0) > len(trained.blank):
        ranks = ranking.ranks[unseen]
        figures |= {f"cold_recall@{k}": float(((ranks != MISS) & (ranks <= k)).mean()) for k in sorted(settings.k)}
    figures["fallbacks"] = float(ranking.fallback.mean())
    metrics: dict[str, Any] = {name: round(value, 6) for name, value in figures.items()}
    metrics |= {"cases": len(cases), "synthetic": split.rules.synthetic}
    write_arrays(ranks_file, {"ranks": ranking.ranks, "offsets": cases.targets.offsets, "sequences": cases.sequences})
    write_json(metrics_file, metrics)
    return metrics
