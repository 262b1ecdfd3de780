"""From the entry of a run or a cascade to its trained model."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from nextitem.base import processes
from nextitem.base.storage import digest
from nextitem.base.timings import note_seconds, seconds_of
from nextitem.data.model_files import MANIFEST
from nextitem.pipeline.params import Params, RunEntry
from nextitem.training.job import Job
from nextitem.training.progress import kept_until_done
from nextitem.training.runs import train_run
from nextitem.training.settings import Run


def job_of(entry: RunEntry) -> Job:
    run = Run(entry.model, entry.model_values, entry.train_values, entry.fixed)
    return Job(run, entry.split, entry.features, entry.sources)


def train_entry(params: Params, name: str, out: Path, curves: Path) -> None:
    folders = params.folders
    job = replace(job_of(params.run(name)), checkpoint_file=folders.checkpoint(name))
    resume = (folders.resume or folders.root / "data" / "resume") / name
    is_whole = not resume.exists()
    # `fit` keeps the progress of all its runs until it ends, and under torchrun only the first process has any.
    with nullcontext() if folders.resume or processes.rank() else kept_until_done(resume):
        seconds = train_run(job, out, curves, resume)
    parts = [seconds, *(seconds_of(folders.root, digest(source / MANIFEST)) for source in job.sources)]
    if is_whole and None not in parts and not processes.rank():
        note_seconds(folders.root, digest(out / MANIFEST), sum(filter(None, parts)))
