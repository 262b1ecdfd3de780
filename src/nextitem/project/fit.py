"""`nextitem fit`: every stage once, without DVC."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextitem.core.console import notes
from nextitem.core.errors import InputError, some
from nextitem.core.feature import KINDS
from nextitem.core.locks import locked
from nextitem.core.model_files import EXCLUSIONS, MANIFEST, OTHER_SEEDS, PARTS, VALIDATION
from nextitem.core.settings import Values, listed
from nextitem.core.split import Split
from nextitem.core.storage import read_json, read_manifest, scratch_for
from nextitem.core.swap import finish_swap, swap_together
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.models import model_class
from nextitem.models.parts.base import Profile
from nextitem.models.parts.saved import Trained
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.settings import SessionizeSettings, SplitSettings
from nextitem.prepare.split import split_stage, write_split
from nextitem.project.assignments import parse_assignments
from nextitem.project.plan import FeaturePlan, Features, Places
from nextitem.training.all_events import retrain
from nextitem.training.job import Job
from nextitem.training.outputs import CURVES
from nextitem.training.progress import Progress, kept_until_done
from nextitem.training.runs import train_run
from nextitem.training.settings import Run

BLOCKS = ("columns", "sessionize", "split", *KINDS, "model", "train", "evaluate")
_METRICS, _DATA, _RANKS = "metrics.json", "data.json", "test.safetensors"
_OUTPUTS = (MANIFEST, *PARTS, EXCLUSIONS, OTHER_SEEDS, VALIDATION, _METRICS, _DATA, *CURVES, _RANKS)


def fit(path: Path, format_name: str, model: str, out: Path, assignments: Iterable[str] = ()) -> dict[str, Any]:
    """Returns the test metrics. `out` changes only after every stage has succeeded."""
    given = parse_assignments(assignments, BLOCKS)
    wanted = given["model"].pop("features", None)
    run = Run(model, given["model"], given["train"])
    columns = ColumnSettings.parse("columns", given["columns"])
    cutoffs = EvaluateSettings.parse("evaluate", given["evaluate"])
    SessionizeSettings.parse("sessionize", given["sessionize"])
    SplitSettings.parse("split", given["split"])
    plan = FeaturePlan(run, wanted, given)

    with _workspace(out) as (work, resume):
        tables, sessions, split, result = (work / name for name in ("tables", "sessions", "split", "model"))
        ingest(path, format_name, columns, tables)
        sessionize(tables, given["sessionize"], sessions)
        split_stage(tables, sessions, given["split"], split, work / _DATA)
        places = Places(path, split)
        features = plan.build([model, *sources_of(run, split)], places, work / "features")
        sources = train_with_sources(run, split, features, result, work, resume)
        metrics = evaluate(split, result, cutoffs, work / _METRICS, work / _RANKS)
        summary, trained = read_json(work / _DATA), Trained.load(result)
        if _trains_on_all_events(summary["protocol"], trained):
            whole = work / "all" / "split"
            write_split(tables, sessions, given["split"], whole, hold_nothing=True)
            features = plan.rebuild(features, split, Places(path, whole), work / "all")

            def again(folder: Path, sources: list[Trained]) -> Trained:
                old, start = Trained.load(folder), Progress.load(_checkpoint(folder)).checkpoints.get("late")
                return retrain(old, whole, features[old.name], sources, resume, start, shorten=True)

            again(result, [again(sources[n], []) for n in trained.training.get("source_order", ())]).save(result)
        _refuse_foreign_files(out)  # one may have appeared during training
        swap_together({out / name: (result if (result / name).exists() else work) / name for name in _OUTPUTS}, out)
    return metrics | {"question": summary["question"]}


def sources_of(run: Run, split: Path) -> tuple[str, ...]:
    if "sources" not in model_class(run.model).requires:
        return ()
    config: Any = run.resolve(Profile.of(Split.load(split).view("train")))[0]
    return config.sources


def train_with_sources(
    run: Run, split: Path, features: Features, out: Path, curves: Path, resume: Path | None = None
) -> list[Path]:
    """Train a model. For a cascade, first train its sources, with their defaults and the run's `train` settings."""
    folders = {name: out.with_name(f"source-{name}") for name in sources_of(run, split)}
    for name, folder in folders.items():
        notes.info("Training %s, a source of candidates.", name)
        own = features.get(name, [])
        source = Run(name, {}, for_source(run.train_values, bool(own)))
        train_run(Job(source, split, own, checkpoint_file=_checkpoint(folder)), folder, curves, resume)
    train_run(Job(run, split, features[run.model], list(folders.values()), _checkpoint(out)), out, curves, resume)
    return list(folders.values())


def _checkpoint(model: Path) -> Path:
    return model.with_name(f"{model.name}.safetensors")


def _trains_on_all_events(protocol: str, trained: Trained) -> bool:
    """The other protocols serve to compare models, and `refit: false` asks for a single training."""
    return protocol == "time" and trained.training["settings"]["refit"]


def for_source(train_values: Values, has_features: bool) -> dict[str, Any]:
    """A source without features has none to shuffle."""
    values = dict(train_values)
    if "shuffle" in values and not has_features:
        values["shuffle"] = [signal for signal in listed(values["shuffle"]) if signal not in KINDS]
    return values


@contextmanager
def _workspace(out: Path) -> Iterator[tuple[Path, Path]]:
    """Lock `out`, and give a scratch folder and a folder for the progress of training, which no other fit shares."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for --out.")
    with locked(out):
        finish_swap([out / name for name in _OUTPUTS], out)
        _refuse_foreign_files(out)
        # They lie beside `out` where possible, so that a copy of the model never takes the events along.
        real = out.resolve()
        has_room_beside = os.access(real.parent, os.W_OK) and not os.path.ismount(real)
        place = real.parent if has_room_beside else real
        with scratch_for(real, place) as work, kept_until_done(place / f".nextitem-resume-{real.name}") as resume:
            yield work, resume


def _refuse_foreign_files(out: Path) -> None:
    taken = [name for name in _OUTPUTS if (out / name).exists()]
    try:
        ours = not taken or "sha256" in read_manifest(out / MANIFEST)
    except (InputError, OSError):
        ours = False
    if not ours:
        raise InputError(f"{out} holds {some(taken)}, which are not from `nextitem fit`. Give another --out.")
