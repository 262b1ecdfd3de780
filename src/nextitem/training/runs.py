"""A whole run: its tuning, if it has any, and then one training for each seed."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter

from nextitem.base.console import notes
from nextitem.base.storage import scratch_for, staged_folder
from nextitem.data.model_files import OTHER_SEEDS, seed_folders
from nextitem.models import model_class
from nextitem.training.fitting import has_epochs
from nextitem.training.job import Job


def train_run(job: Job, out: Path, curves: Path, resume: Path | None = None) -> float:
    """Gives the seconds that the first seed took. That one is the model; the others only show the spread."""
    settings = job.run.settings
    if settings.trials > 1:
        from nextitem.training.tuning import best_of  # imports Optuna

        job = job.changed(best_of(job, settings.trials))
    draws = job.sources or has_epochs(model_class(job.run.model))
    with staged_folder(out) as draft, scratch_for(draft / "curves", draft.parent) as other_curves:
        started = perf_counter()
        job.train_once(draft, curves, resume)
        seconds = perf_counter() - started
        for number in range(1, settings.seeds if draws else 1):
            notes.info("Seed %d of %d.", number + 1, settings.seeds)
            sources = [folders[number % len(folders)] for folders in map(seed_folders, job.sources)]
            seed = (settings.seed + number) % 2**32
            repeat = replace(job.changed({"train.seed": seed}), sources=sources, checkpoint_file=None)
            repeat.train_once(draft / OTHER_SEEDS / str(number), other_curves, resume)
    return seconds
