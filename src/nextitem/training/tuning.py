"""Search a model's settings with Optuna. A trial trains on train and is scored on validation; none refits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import optuna
from optuna.trial import TrialState

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.storage import read_manifest
from nextitem.data.model_files import MANIFEST
from nextitem.models import model_class
from nextitem.models.base import Range
from nextitem.training.fitting import has_epochs
from nextitem.training.job import Job
from nextitem.training.settings import Run

_RATES = {"train.learning_rate": Range(5e-4, 2e-2, log=True), "train.item_learning_rate": Range(5e-3, 0.4, log=True)}
_FINISHED = TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL
_RANDOM_TRIALS = 5


class _OutOfTimeError(Exception):
    pass


def search_space(run: Run) -> dict[str, Range | list[Any]]:
    kind = model_class(run.model)
    space = kind.search_space | (_RATES if has_epochs(kind) else {})
    return {key: values for key, values in space.items() if key not in (run.keys if run.fixed is None else run.fixed)}


def open_study(name: str, storage: Any = None, seed: int | None = None) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1)
    return optuna.create_study(
        study_name=name, storage=storage, sampler=sampler, pruner=pruner, direction="maximize", load_if_exists=True
    )


def best_of(job: Job, trials: int) -> dict[str, Any]:
    """A search in memory, which one seed repeats exactly."""
    if not search_space(job.run):
        return {}
    study = open_study(job.run.model, seed=job.run.settings.seed)
    search(job, study, trials)
    notes.info("Tuning chose %s.", study.best_params or "the settings as they were")
    return study.best_params


def search(job: Job, study: optuna.Study, trials: int, seconds: float = inf) -> None:
    """Until the study has this many trials, or the time is up. The one with unchanged settings always finishes."""
    deadline = monotonic() + seconds
    if not any(not trial.params for trial in study.get_trials(states=[TrialState.COMPLETE])):
        _attempt(job, study, {}, inf)
    while len(study.get_trials(deepcopy=False, states=_FINISHED)) < trials and monotonic() < deadline:
        _attempt(job, study, search_space(job.run), deadline)


def _attempt(job: Job, study: optuna.Study, space: dict[str, Range | list[Any]], deadline: float) -> None:
    trial, epochs, monitor = study.ask(), count(), job.run.settings.monitor
    values = {key: _suggest(trial, job.run, key, choices) for key, choices in space.items()}

    def watch(figure: float) -> None:
        trial.report(figure, next(epochs))
        if values and trial.should_prune():
            raise optuna.TrialPruned
        if monotonic() > deadline:
            raise _OutOfTimeError

    try:
        with TemporaryDirectory() as scratch, _quiet():
            out = Path(scratch, "model")
            job.changed(values | {"train.refit": False}).train_once(out, Path(scratch), watch=watch)
            figure = read_manifest(out / MANIFEST)["training"]["validation"].get(monitor, 0)
        study.tell(trial, figure)
        outcome = f"{monitor} {figure:.4f}"
    except (optuna.TrialPruned, _OutOfTimeError) as stop:
        study.tell(trial, state=TrialState.PRUNED)
        outcome = "out of time" if isinstance(stop, _OutOfTimeError) else "pruned"
    except InputError as error:
        study.tell(trial, state=TrialState.FAIL)
        if not values:
            raise
        outcome = f"failed. {error}"
    shown = ", ".join(
        f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}" for key, value in values.items()
    )
    notes.info("Trial %d (%s): %s", trial.number + 1, shown or "unchanged", outcome)


def _suggest(trial: optuna.Trial, run: Run, key: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return trial.suggest_categorical(key, values)
    field = model_class(run.model).config_class().model_fields.get(key)
    if field and field.annotation is int:
        return trial.suggest_int(key, int(values.low), int(values.high), log=values.log)
    return trial.suggest_float(key, values.low, values.high, log=values.log)


@contextmanager
def _quiet() -> Iterator[None]:
    level = notes.level
    notes.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        notes.setLevel(level)
