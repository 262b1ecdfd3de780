"""The train and cascade stages: from a run's entry to its trained model."""

from collections.abc import Callable
from pathlib import Path

from nextitem.core import world
from nextitem.core.model_files import MANIFEST
from nextitem.core.storage import digest
from nextitem.core.timings import note_seconds, seconds_of
from nextitem.project.params import DATA, METRICS, MODELS, Params, RunEntry
from nextitem.training.effects import ignored_by, warn_of_ignored
from nextitem.training.job import Job
from nextitem.training.progress import kept_until_done
from nextitem.training.runs import train_run
from nextitem.training.settings import Run


def job_of(entry: RunEntry) -> Job:
    run = Run(entry.model, entry.model_values, entry.train_values, entry.fixed)
    return Job(run, DATA / entry.dataset / "split", entry.features, entry.sources)


def train_stage(name: str, own: Callable[[Path], Path] = Path) -> None:
    entry = Params().run(name)
    job = job_of(entry)
    out = own(MODELS / name)
    # The top-level block is meant for whichever runs can use it.
    given = [key for key in entry.train_values if entry.origins.get(f"train.{key}", "train") != "train"]
    warn_of_ignored(entry.model, given, [ignored_by(job.run, len(job.features))])
    with kept_until_done(own(DATA / "resume" / name)) as resume:
        is_whole = not resume.exists()
        seconds = train_run(job, out, own(METRICS / "curves" / name), resume)
    parts = [seconds, *(seconds_of(digest(source / MANIFEST)) for source in job.sources)]
    if is_whole and None not in parts and not world.rank:
        note_seconds(digest(out / MANIFEST), sum(filter(None, parts)))
