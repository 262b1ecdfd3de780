"""The train stage for a model that builds on runs that are already trained."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.storage import Arrays, read_arrays
from nextitem.data.arrays import Ragged
from nextitem.data.controls import shuffled_events
from nextitem.data.model_files import VALIDATION
from nextitem.data.split import VALID, Split
from nextitem.models import model_class
from nextitem.models.base import Profile
from nextitem.models.ensemble import Ensemble, Validation
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import per_query_at
from nextitem.ranking.ranks import MISS
from nextitem.training.features import RunFeatures
from nextitem.training.outputs import save_run
from nextitem.training.settings import Run, TrainSettings

_ALWAYS_PICKED = 2
_LEAST_GAIN = 0.01  # of the targets that the picked sources find, for one more to be worth its time in every query


def train_ensemble(
    run: Run, split_folder: Path, feature_folders: Sequence[Path], folders: Sequence[Path], out: Path, curves: Path
) -> None:
    """`folders` hold the sources, each with the validation lists that it made before its refit."""
    split = Split.load(split_folder)
    profile = Profile.of(split.view("train"))
    config, settings = run.resolve(profile)
    kind = model_class(run.model)
    assert issubclass(kind, Ensemble)
    targets = split.cases(VALID, 0).targets
    assert targets
    loaded = [_load(folder, split, len(targets.values)) for folder in folders]
    needed = kind.needed_sources(profile)
    order = _pick_sources(loaded, targets, settings, needed)
    sources, rankings = zip(*(loaded[place] for place in order), strict=True)
    refits = {source.training["settings"]["refit"] for source in sources}
    if len(refits) > 1:
        raise InputError(f"The sources of a {run.model} must all have the same train.refit.")
    has_cold_items = any(source.training["settings"]["cold_items"] for source in sources)
    settings = settings.model_copy(update={"refit": refits.pop(), "cold_items": has_cold_items})

    features = RunFeatures(run.model, split, feature_folders, settings)
    inputs = features.inputs("train")
    # These cases are what the ensemble learns from, so a control must reach them. Their order has to stay the sources'.
    controlled = shuffled_events(split, {"actions"} & set(settings.shuffle), settings.seed)
    cases = controlled.cases(VALID, inputs.view.items, inputs.blank)
    model = kind(config, sources[0].model.sizes)
    times = None
    if split.log.times is not None and not split.impressions:
        times = split.log.times[split.is_case & (split.part == VALID)][targets.offsets[:-1]]

    def metric(ranks: Ragged) -> np.ndarray:
        return per_query_at(ranks, [settings.cutoff])[settings.monitor]

    validation = Validation(cases, rankings, settings.monitor, metric, times)
    holdout = model.learn_from(sources, inputs, validation, needed, settings.seed)
    if settings.refit:
        inputs = features.inputs("refit")
    blank = model.assemble(sources, inputs)

    ranks = Ragged(targets.take(holdout.rows).offsets, holdout.ranks)
    by_query = per_query_at(ranks, sorted({20, settings.cutoff})) if len(holdout.rows) else {}
    figures = {name: round(float(values.mean()), 6) for name, values in by_query.items()}
    record = {"validation": figures, **holdout.record, "source_order": order}
    record["settings"] = settings.model_dump(mode="json")
    trained = Trained.of(run.model, model, inputs.view, blank, split, record)
    curve = [{"epoch": 0, "loss": holdout.loss, **figures}]
    save_run(trained, {"cases": holdout.rows, "ranks": holdout.ranks}, curve, out, curves)


def _pick_sources(
    loaded: Sequence[tuple[Trained, Arrays]], targets: Ragged, settings: TrainSettings, needed: Collection[str]
) -> list[int]:
    """The places of the best two on validation, and of each further one that is needed or adds targets or items."""
    ranks = [ranking["ranks"] for _, ranking in loaded]
    metrics = [settings.metric_of(Ragged(targets.offsets, each)) for each in ranks]
    known = [len(source.item_ids) - len(source.blank) for source, _ in loaded]
    picked: list[int] = []
    found = np.zeros(len(targets.values), bool)
    for place in sorted(range(len(loaded)), key=lambda place: -metrics[place]):
        listed = (ranks[place] != MISS) & (ranks[place] <= settings.cutoff)
        adds_targets = (listed & ~found).sum() > _LEAST_GAIN * found.sum()
        adds_items = all(known[place] > known[other] for other in picked)
        is_picked = len(picked) < _ALWAYS_PICKED or adds_targets or adds_items or loaded[place][0].name in needed
        if is_picked:
            picked.append(place)
            found |= listed
        verdict = "it is a source" if is_picked else "it adds too little, and is left out"
        notes.info(
            "%s has a validation %s of %.4f: %s.", loaded[place][0].name, settings.monitor, metrics[place], verdict
        )
    return picked


def _load(folder: Path, split: Split, targets: int) -> tuple[Trained, Arrays]:
    source = Trained.load(folder)
    ranking = read_arrays(folder / VALIDATION)
    if isinstance(source.model, Ensemble):
        raise InputError(f"{folder} is itself a {source.name}, and cannot be a source.")
    if source.item_ids != split.item_ids[: len(source.item_ids)] or len(ranking["ranks"]) != targets:
        raise InputError(f"The source in {folder} was trained on another dataset or split.")
    return source, ranking
