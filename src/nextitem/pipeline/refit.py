"""A run once more, on all events: for an export, and for the model that `fit` saves."""

from dataclasses import replace
from pathlib import Path

from nextitem.base.storage import scratch_for, staged_folder
from nextitem.data.split import CONTENT
from nextitem.features.catalogue import read_column
from nextitem.models.saved import Trained
from nextitem.pipeline.archiving import archive_of
from nextitem.pipeline.params import Folders, Params
from nextitem.pipeline.runner import STAGES, run_stage
from nextitem.prepare.split import write_split
from nextitem.training.all_events import retrain
from nextitem.training.progress import Progress, kept_until_done


def refit_export(params: Params, run: str, out: Path) -> None:
    with scratch_for(out.with_name("inputs")) as work, kept_until_done(out.with_name(".nextitem-resume")) as resume:
        trained = train_on_all_events(params, run, work, resume)
        with staged_folder(out) as draft:
            archive = archive_of(params, run, work)
            replace(trained, training=trained.training | {"run": run}, archive=archive).save(draft)


def train_on_all_events(params: Params, run: str, work: Path, resume: Path, quickly: bool = False) -> Trained:
    """`quickly` goes on from a late checkpoint of the run's refit, or else trains for half as long."""
    dataset = params.run(run).dataset
    data = params.folders.data(dataset)
    whole = Params(params.blocks, Folders(work))
    split = whole.folders.data(dataset) / "split"
    write_split(data / "tables", data / "sessions", params.dataset(dataset).split, split, hold_nothing=True)

    def trained(name: str) -> Trained:
        entry = params.run(name)
        old = Trained.load(params.folders.model(name))
        features = [_feature(params, whole, folder.name) for folder in entry.features]
        sources = [trained(entry.sources[place].name) for place in old.training.get("source_order", ())]
        start = Progress.load(params.folders.checkpoint(name)).checkpoints.get("late")
        return retrain(old, split, features, sources, resume, start, shorten=quickly)

    return trained(run)


def _feature(params: Params, whole: Params, name: str) -> Path:
    """Build a feature again for the split of all events, unless that would change nothing."""
    stage = STAGES[params.block_of(name)]
    old = params.feature(name, stage.builds_on)
    if stage.column:  # text and pictures are keyed by id, so they serve any split that knows as much of the items
        before, now = (each.folders.data(old.dataset) / "split" / CONTENT for each in (params, whole))
        if read_column(before, stage.column).equals(read_column(now, stage.column)):
            whole.folders.reused[name] = old.folder
    folder = whole.folders.feature(old.dataset, name)
    if not folder.exists():
        if old.used:
            _feature(params, whole, old.used.name)
        run_stage(whole, stage, name)
    return folder
