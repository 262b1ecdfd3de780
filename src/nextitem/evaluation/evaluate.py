"""The evaluate stage: the only place where test cases are read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from nextitem.base.errors import InputError
from nextitem.base.settings import Settings
from nextitem.base.storage import digest, read_manifest, write_arrays, write_json
from nextitem.data.model_files import MANIFEST, seed_folders
from nextitem.data.queries import Queries
from nextitem.data.split import TEST, Split
from nextitem.evaluation.actions import distinct_actions, recall_by_action
from nextitem.evaluation.cases import describe_cases
from nextitem.evaluation.examples import SHOWN_ITEMS, describe_examples
from nextitem.evaluation.periods import periods
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import measure
from nextitem.ranking.ranks import MISS, Ranking

_Cutoffs = Annotated[tuple[PositiveInt, ...], BeforeValidator(lambda k: [k] if isinstance(k, int) else k)]


class EvaluateSettings(Settings):
    k: _Cutoffs = Field((5, 10, 20), min_length=1)


def evaluate(
    split_folder: Path,
    model_folder: Path,
    settings: EvaluateSettings,
    metrics_file: Path,
    ranks_file: Path,
    examples_file: Path | None = None,
) -> dict[str, Any]:
    """For a run with several seeds, each figure is their mean, and the examples have the first one's lists."""
    split = Split.load(split_folder)
    results = [_test(split, folder, settings) for folder in seed_folders(model_folder)]
    by_seed, rankings = zip(*results, strict=True)
    metrics: dict[str, Any] = {name: round(fmean(each[name] for each in by_seed), 6) for name in by_seed[0]}
    if len(by_seed) > 1:
        spreads = {name: round(stdev(each[name] for each in by_seed), 6) for name in metrics}
        metrics |= {"seeds": len(by_seed), "sd": spreads}
    metrics |= {"cases": len(rankings[0].items), "synthetic": split.rules.synthetic}

    facts = describe_cases(split)
    ranks = np.stack([ranking.ranks for ranking in rankings])
    action_names, actions = distinct_actions(split)
    if actions is not None:
        # Nested, so that an action's name is never taken for a figure's, and `fit` does not print it.
        metrics["by_action"] = recall_by_action(action_names, actions, facts["offsets"], ranks, sorted(settings.k))

    record = read_manifest(model_folder / MANIFEST)["training"]
    arrays = {
        "ranks": ranks,
        "actions": actions,
        "beaten": np.stack([ranking.beaten for ranking in rankings]) if split.impressions else None,
        "epochs": np.array([record.get("best_epoch", 0), record["settings"]["epochs"]]),
        "model": np.frombuffer(bytes.fromhex(digest(model_folder / MANIFEST)), np.uint8),
    }
    write_arrays(ranks_file, arrays | facts)
    if examples_file:
        examples = describe_examples(split, split_folder, facts, rankings[0])
        write_json(examples_file, {"periods": periods(split), "examples": examples})
    write_json(metrics_file, metrics)
    return metrics


def headline(metrics: dict[str, Any], settings: EvaluateSettings) -> dict[str, float]:
    """The few figures that DVC shows. With more, its tables would not fit a screen."""
    k = max(settings.k)
    names = ["auc", "mrr", "ndcg@10"] if "auc" in metrics else [f"recall@{k}", f"mrr@{k}", f"ndcg@{k}"]
    return {name: round(metrics[name], 4) for name in names}


def _test(split: Split, folder: Path, settings: EvaluateSettings) -> tuple[dict[str, float], Ranking]:
    trained = Trained.load(folder)
    known = len(trained.item_ids)
    if split.item_ids[:known] != trained.item_ids:
        raise InputError(f"The model in {folder} was trained on another split.")
    cases = split.cases(TEST, known, trained.blank)
    ranker = replace(trained.ranker, exclude_seen=split.rules.exclude_seen)
    ranking = ranker.rank(cases, max(10, SHOWN_ITEMS, *settings.k))

    cutoffs = sorted({*settings.k, *((5, 10) if split.impressions else ())})
    return figures_of(trained, cases, ranking, cutoffs), ranking


def figures_of(trained: Trained, cases: Queries, ranking: Ranking, cutoffs: Sequence[int]) -> dict[str, float]:
    """The metrics of a model's ranking, and the shares of the cases that it could not answer."""
    assert cases.targets
    known = len(trained.item_ids)
    figures = measure(ranking, cases.targets, cutoffs, known - len(trained.blank))
    unseen = np.append(trained.popularity, 0)[np.minimum(cases.targets.values, known)] == 0
    figures["unseen_targets"] = float(unseen.mean())
    if unseen.any() and np.count_nonzero(trained.popularity == 0) > len(trained.blank):
        for label, ranks in ("warm", ranking.ranks[~unseen]), ("cold", ranking.ranks[unseen]):
            for k in cutoffs:
                figures[f"{label}_recall@{k}"] = float(((ranks != MISS) & (ranks <= k)).sum() / max(1, len(ranks)))
    figures["fallbacks"] = float(ranking.fallback.mean())
    return figures
