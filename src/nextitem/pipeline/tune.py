"""`nextitem tune`: a search that is kept on disk, and can be shared by several processes."""

import os
import subprocess
import sys
from math import inf
from pathlib import Path
from typing import Any

from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from nextitem.base.console import notes
from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import SECOND, microseconds
from nextitem.pipeline.check import check
from nextitem.pipeline.editing import Editor
from nextitem.pipeline.jobs import job_of
from nextitem.pipeline.params import Params
from nextitem.pipeline.runner import stages_before
from nextitem.training.settings import by_block
from nextitem.training.train import run_key
from nextitem.training.tuning import open_study, search, search_space

_FOLDER = Path("tuning")


def tune(name: str, trials: int, budget: str | None, write: bool, storage: str | None) -> dict[str, Any]:
    """Gives the best values, in the form of a run's entry."""
    check(params := Params.of_project())
    if name not in params.runs:
        raise unknown("run", name, params.runs)
    try:
        seconds = microseconds(budget) / SECOND if budget else inf
    except ValueError as error:
        raise InputError(f"--time {budget}: {error}.") from None
    job = job_of(entry := params.run(name, tuned=False))
    if not (space := search_space(job.run)):
        raise InputError(f"{name} has nothing to tune: its model has no search space, or the run sets all of it.")
    inputs = [job.split, *job.features, *job.sources]
    stages = [f"split@{entry.dataset}", *(f"{stage.name}@{each}" for stage, each in stages_before(params, name))]
    _FOLDER.mkdir(exist_ok=True)
    with FileLock(_FOLDER / "lock"):  # DVC refuses to run twice at once
        path_first = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}  # stages call `python`
        repro = [sys.executable, "-m", "dvc", "repro", "--quiet", *stages]
        if subprocess.run(repro, stdout=sys.stderr, env=os.environ | path_first).returncode:
            raise InputError(f"DVC could not build the inputs of {name}.")
        where = storage or _journal(_FOLDER / f"{name}.log")
        study = open_study(f"{name}-{run_key(job.run, *inputs)}", where)
    notes.info("Tuning %s of %s on validation. Trials so far: %d.", ", ".join(space), name, len(study.trials))
    search(job, study, trials, seconds)

    found = {
        key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in study.best_params.items()
    }
    best, train = by_block(found)
    best |= {"train": train} if train else {}
    unchanged = next(trial.value for trial in study.trials if trial.value is not None and not trial.params)
    notes.info("Validation %s: %.4f at best, %.4f untuned.", job.run.settings.monitor, study.best_value, unchanged)
    if write:
        with FileLock(_FOLDER / "lock"):
            editor = Editor.of(Path())
            editor.set_key("cascades" if job.sources else "runs", name, "tuned", best)
            editor.save(Path())
        notes.info("Wrote them to params.yaml, under the run's `tuned`. `dvc repro` will train it.")
    return best


def _journal(path: Path) -> JournalStorage:
    # Optuna's default lock is a symbolic link, which Windows lets only privileged users make.
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
