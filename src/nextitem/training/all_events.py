"""Train a finished model once more on all events, with every setting as validation left it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nextitem.base.console import notes
from nextitem.data.split import Split
from nextitem.models.ensemble import Ensemble
from nextitem.models.saved import Trained
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model, has_epochs
from nextitem.training.progress import Checkpoint
from nextitem.training.settings import Run, TrainSettings
from nextitem.training.train import run_key


def retrain(
    old: Trained,
    whole: Path,
    features: Sequence[Path],
    sources: Sequence[Trained],
    resume: Path,
    start: Checkpoint | None = None,
    shorten: bool = False,
) -> Trained:
    """`whole` is a split that holds nothing out, and `sources` are an ensemble's, already retrained and in its order.

    Training goes on from `start` if that fits the new events. Otherwise it starts afresh, and with `shorten` it
    follows a schedule of half the length.
    """
    split = Split.load(whole)
    split = replace(split, rules=replace(split.rules, exclude_seen=old.rules.exclude_seen))
    # Under `impressions` a model knows items without events, whatever its settings say.
    has_cold_items = old.training["settings"]["cold_items"] or bool((old.popularity == 0).any())
    settings = TrainSettings.parse("train", old.training["settings"], {"cold_items": has_cold_items})
    inputs = RunFeatures(old.name, split, features, settings).inputs("refit")
    model = old.model
    if isinstance(model, Ensemble):  # it cannot learn again: no event is left that the sources have not seen
        blank = model.assemble(sources, inputs)
        return Trained.of(old.name, model, inputs.view, blank, split, old.training)

    notes.info("Training %s on all %s events.", old.name, f"{len(inputs.view.log):,}")
    epochs = old.training["best_epoch"]
    if features or split.item_ids[: len(old.item_ids)] != old.item_ids:
        start = None  # its rows would belong to other items or entities
    if shorten and start is None and has_epochs(type(model)):
        epochs = -(-epochs // 2)
        settings = settings.model_copy(update={"epochs": -(-settings.epochs // 2)})
    run = Run(old.name, model.config.model_dump(mode="json"), settings.model_dump(mode="json"))
    progress = resume / f"{run_key(run, whole, *features)}.{epochs}.safetensors"
    model = fit_model(type(model), model.config, inputs, settings, epochs, start=start, progress_file=progress).model
    return Trained.of(old.name, model, inputs.view, inputs.blank, split, old.training)
