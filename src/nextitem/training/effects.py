"""Find the settings of a run that have no effect.

A setting that needs another one is refused. One set of `train` settings often serves many models, so those that a model
has no use for only get a warning. So do those that need something of the data, which may change from week to week.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from nextitem.base.console import notes
from nextitem.base.settings import Need, Settings, UnusedSettingError
from nextitem.models import model_class
from nextitem.models.base import Profile
from nextitem.models.inputs import Inputs
from nextitem.training.fitting import has_epochs
from nextitem.training.settings import Run, TrainSettings

# Settings are checked before any data is read. The data changes only sizes and rates, on which no need depends.
_ANY_DATA = Profile(cases=600_000, items=10_000, history=4, top_n=False)


def unused(run: Run) -> dict[str, str]:
    """The settings to refuse, keyed as `dim` or `train.loss`, each with what it needs."""
    config, settings = run.resolve(_ANY_DATA)
    paper = {key: value for key, value in run.model_values.items() if key == "paper"}
    default_config, default_settings = Run(run.model, paper, {}).resolve(_ANY_DATA)
    found = _unused(config, default_config)
    if has_epochs(model_class(run.model)):
        found |= {f"train.{name}": need for name, need in _unused(settings, default_settings).items()}
    return found


def refuse_unused(run: Run) -> None:
    for key, condition in unused(run).items():
        raise UnusedSettingError(_full_name(key), condition)


def ignored_by(run: Run, features: int) -> set[str]:
    """The `train` settings for which this run's model has no use, given the number of its features."""
    kind = model_class(run.model)
    config, settings = run.resolve(_ANY_DATA)
    if has_epochs(kind):
        # Content brings a dense layer or a table of its own.
        has_content = features > len(kind.requires)
        ignored = set()
        if settings.loss == "mse":
            ignored |= {"negatives", "shared_negatives", "sampling_power", "precision"}
        if not settings.shared_negatives:
            ignored.add("precision")
        if settings.optimizer == "adam":
            ignored.add("item_learning_rate")
        elif kind.has_only_tables and not has_content:
            ignored |= {"optimizer", "learning_rate", "weight_decay"}
        if getattr(config, "frozen", False) and not has_content:
            ignored.add("item_learning_rate")
        return ignored

    # A cascade takes `refit` and `cold_items` from its sources.
    used = {"monitor", "shuffle"} | ({"seed", "seeds"} if "sources" in kind.requires else {"refit", "cold_items"})
    if kind.search_space.keys() - set(run.keys if run.fixed is None else run.fixed):
        used.add("trials")
    if features or settings.shuffle or ("trials" in used and settings.trials > 1):
        used.add("seed")
    return TrainSettings.model_fields.keys() - used


def warn_of_ignored(model: str, given: Iterable[str], ignored: Sequence[Collection[str]]) -> None:
    """One line for the `train` settings that are given, and ignored by every model that gets them."""
    keys = [f"train.{key}" for key in given if all(key in each for each in ignored)]
    if keys:
        notes.warning("%s %s no effect on %s.", ", ".join(keys), "has" if len(keys) == 1 else "have", model)


def warn_of_missing_data(run: Run, config: Settings, settings: TrainSettings, inputs: Inputs) -> None:
    """Warn of the settings that were given, and that need something which this data lacks."""
    view, kind = inputs.view, model_class(run.model)
    has_cold_content = len(inputs.blank) < int(np.count_nonzero(view.popularity == 0))
    needs = [Need(("cold_items",), "a feature, such as graph or text, for items without events", has_cold_content)]
    if has_epochs(kind):
        needs.append(Need(("recency",), "a split by time", view.rules.chronological))

    for prefix, values, more in ("", config, kind.data_needs(view)), ("train.", settings, needs):
        for name, condition in values.unused(more).items():
            if prefix + name in run.keys and any(name in need.fields for need in more):
                notes.warning("%s has no effect on %s. It needs %s.", _full_name(prefix + name), run.model, condition)


def _unused(values: Settings, defaults: Settings) -> dict[str, str]:
    """A model's own default counts as a default too."""
    return {name: need for name, need in values.unused().items() if getattr(values, name) != getattr(defaults, name)}


def _full_name(key: str) -> str:
    return key if key.startswith("train.") else f"model.{key}"
