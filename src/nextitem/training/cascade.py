"""The train stage for `cascade`, which builds on runs that are already trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.storage import read_arrays
from nextitem.data.arrays import Ragged
from nextitem.data.model_files import VALIDATION
from nextitem.data.queries import Queries
from nextitem.data.split import VALID, Split
from nextitem.models import model_class
from nextitem.models.base import Profile
from nextitem.models.cascade.boosting import are_targets, learn_trees
from nextitem.models.cascade.counts import count
from nextitem.models.cascade.features import describe
from nextitem.models.cascade.trees import Trees
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import per_query, per_query_at
from nextitem.ranking.ranks import MISS
from nextitem.training.features import RunFeatures
from nextitem.training.outputs import save_run
from nextitem.training.settings import Run

_JUDGING_SHARE = 0.2


def train_cascade(
    run: Run,
    split_folder: Path,
    feature_folders: Sequence[Path],
    source_folders: Sequence[Path],
    out: Path,
    curves: Path,
) -> None:
    """The ranker learns on validation cases, from the lists that each source made before its refit saw them."""
    split = Split.load(split_folder)
    config: Any
    config, settings = run.resolve(Profile.of(split.view("train")))
    targets = split.cases(VALID, 0).targets
    assert targets

    def merit(ranks: np.ndarray, rows: np.ndarray) -> float:
        return float(per_query(Ragged(targets.take(rows).offsets, ranks), settings.cutoff)[settings.metric].mean())

    loaded = [_load(folder, split, len(targets.values)) for folder in source_folders]
    everything = np.arange(len(targets.offsets) - 1)
    order = sorted(range(len(loaded)), key=lambda place: -merit(loaded[place][1]["ranks"], everything))
    sources, kept = zip(*(loaded[place] for place in order), strict=True)
    for name in "refit", "cold_items":
        values = {source.training["settings"][name] for source in sources}
        if len(values) > 1:
            raise InputError(f"The sources of a cascade must all have the same train.{name}.")
        settings = settings.model_copy(update={name: values.pop()})
    config = config.model_copy(
        update={
            "sources": tuple(source.name for source in sources),
            "source_configs": tuple(source.model.config.model_dump(mode="json") for source in sources),
            "exclude_seen": split.rules.exclude_seen,
        }
    )
    features = RunFeatures(run.model, split, feature_folders, settings)
    inputs = features.inputs("train")
    cases, counts = split.cases(VALID, inputs.view.items, inputs.blank), count(inputs)

    def describe_cases(rows: np.ndarray) -> tuple[Ragged, np.ndarray]:
        lists = [(arrays["items"][rows], arrays["scores"][rows]) for arrays in kept]
        return describe(cases.take(rows), lists, config.depths, counts)

    rows = _oldest_first(cases, split.rules.chronological)[-config.max_cases :]
    judging = rows[int(len(rows) * (1 - _JUDGING_SHARE)) :]
    ranks = kept[0]["ranks"][targets.positions(judging)]
    trees, losses = Trees.of([]), [0.0]
    if len(rows) < max(config.min_cases, 5):
        notes.warning(
            "%d validation cases are too few to learn a ranker, so %s's order is kept.", len(rows), sources[0].name
        )
    else:
        learning = rows[: -len(judging)]
        learned, losses = learn_trees(cases, learning, judging, describe_cases, config, settings.seed)
        reranked = _ranks(learned, *describe_cases(judging), targets.take(judging))
        before, after = merit(ranks, judging), merit(reranked, judging)
        message = "On the newest fifth of validation, re-ranking takes %s from %.4f to %.4f."
        notes.info(message, settings.monitor, before, after)
        if after > before:
            trees, ranks = learned, reranked
        else:
            notes.warning("The ranker gains nothing on validation, so %s's order is kept.", sources[0].name)

    model: Any = model_class(run.model)(config, sources[0].model.sizes)
    final = features.inputs("refit") if settings.refit else inputs
    blank, judged = model.assemble(sources, trees, final), Ragged(targets.take(judging).offsets, ranks)
    by_query = per_query_at(judged, sorted({20, settings.cutoff})) if len(judging) else {}
    validation = {name: round(float(values.mean()), 6) for name, values in by_query.items()}
    record = {"validation": validation, "trees": len(trees.leaves), "source_order": order}
    trained = Trained.of(
        run.model, model, final.view, blank, split, record | {"settings": settings.model_dump(mode="json")}
    )
    curve = [{"epoch": 0, "loss": min(losses, default=0), **validation}]
    save_run(trained, {"cases": judging, "ranks": ranks}, curve, out, curves)


def _load(folder: Path, split: Split, targets: int) -> tuple[Trained, dict[str, np.ndarray]]:
    source, kept = Trained.load(folder), read_arrays(folder / VALIDATION)
    if "items" not in kept:
        raise InputError(f"{folder} is itself a cascade, and cannot be a source.")
    if source.item_ids != split.item_ids[: len(source.item_ids)] or len(kept["ranks"]) != targets:
        raise InputError(f"The source in {folder} was trained on another dataset or split.")
    return source, kept


def _oldest_first(cases: Queries, chronological: bool) -> np.ndarray:
    """The cases that a model answers. Without a clock, whole sequences in a fixed random order."""
    rows = np.flatnonzero(cases.lengths > 0)
    if not chronological:
        keys = np.random.default_rng(0).random(len(cases.log.offsets))[cases.sequences[rows]]
    else:
        keys = rows if cases.log.times is None else cases.log.times[cases.ends[rows] - 1]
    return rows[np.argsort(keys, kind="stable")]


def _ranks(trees: Trees, candidates: Ragged, features: np.ndarray, targets: Ragged) -> np.ndarray:
    """Each target's place among the re-ranked candidates. One that is not among them counts as a miss."""
    order = np.lexsort((candidates.values, -trees.predict(features), candidates.owners))
    ranked = Ragged(candidates.offsets, candidates.values[order])
    hits = np.flatnonzero(are_targets(ranked, targets))
    owners = ranked.owners[hits]
    places = dict(zip(zip(owners, ranked.values[hits], strict=True), hits - ranked.offsets[owners] + 1, strict=True))
    return np.array([places.get(pair, MISS) for pair in zip(targets.owners, targets.values, strict=True)], np.int32)
