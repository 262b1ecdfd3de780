"""Find the mistakes in params.yaml before any work is done."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some, unknown
from nextitem.base.settings import UnusedSettingError, listed
from nextitem.data.feature import KINDS
from nextitem.datasets.download import parse_download
from nextitem.datasets.formats import find_format
from nextitem.datasets.parsing.source import matches
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.embeddings.settings import EmbedSettings
from nextitem.evaluation.evaluate import EvaluateSettings
from nextitem.export.settings import ExportSettings
from nextitem.models import model_class, model_names
from nextitem.pipeline.jobs import job_of
from nextitem.pipeline.params import SHARING_NAMES, Dataset, Params, RunEntry
from nextitem.pipeline.runner import STAGES, stages_of
from nextitem.prepare.settings import SessionizeSettings, SplitSettings
from nextitem.report.settings import ReportSettings, StudySettings
from nextitem.training.effects import ignored_by, unused, warn_of_ignored
from nextitem.training.features import assign
from nextitem.training.fitting import has_epochs
from nextitem.training.settings import TrainSettings

_ENTRY_BLOCKS = list(dict.fromkeys(stage.block for stage in STAGES.values() if stage.block not in (None, "datasets")))
_BLOCKS = ("datasets", *map(str, _ENTRY_BLOCKS), "models", "train", "evaluate", "report", "studies", "launch")


def check(params: Params, warn: bool = False) -> None:
    """`warn` also names what is allowed and has no effect."""
    for block in params.blocks.keys() - set(_BLOCKS):
        raise unknown("block of params.yaml", block, _BLOCKS)
    if absent := [block for block in _BLOCKS if block not in params.blocks]:
        raise InputError(f"params.yaml lacks {some(absent)}. A block with nothing in it is written `name: {{}}`.")
    for name in params.block("models").keys() - set(model_names()):
        raise unknown("model", name, model_names())
    TrainSettings.parse("train", params.block("train"))
    cutoffs = check_evaluate(params)
    for name in params.block("datasets"):
        with _about(f"datasets.{name}"):
            check_dataset(params.dataset(name))
            if warn:
                _warn_of_unwatched_files(Path(params.dataset(name).path))
    _check_entries(params)
    offers = {name: _check_feature(params, name) for block in KINDS for name in params.block(block)}
    for name, entry in params.runs.items():
        with _about(f"The run {name}"):
            if "sources" in model_class(str(entry["model"])).requires and name in params.block("runs"):
                raise InputError("it builds on other runs, so it belongs under `cascades`.")
            job = job_of(params.run(name))
            names = [path.name for path in job.features if offers[path.name] != "regions"]
            assign(job.run.model, [(offers[feature], feature) for feature in names])
        if warn:
            _warn_of_ignored(name, params.run(name))
    _check_effects(params)
    _check_readers(params, cutoffs)


def check_dataset(dataset: Dataset) -> None:
    find_format(dataset.format)
    parse_download(dataset.download, dataset.format)
    ColumnSettings.parse("columns", dataset.columns)
    SessionizeSettings.parse("sessionize", dataset.sessionize)
    SplitSettings.parse("split", dataset.split)


def check_evaluate(params: Params) -> tuple[int, ...]:
    """Gives the lengths of the lists that are measured."""
    return EvaluateSettings.parse("evaluate", params.block("evaluate")).k


def _warn_of_ignored(name: str, entry: RunEntry) -> None:
    # The top-level block is meant for whichever runs can use it.
    given = [key for key in entry.train_values if entry.origins.get(f"train.{key}", "train") != "train"]
    warn_of_ignored(name, given, [ignored_by(job_of(entry).run, len(entry.features))])


def _warn_of_unwatched_files(path: Path) -> None:
    for file in sorted(path.parent.iterdir()) if path.is_file() else ():
        if matches(file.name, SIDE_FILES):
            notes.warning("%s is read, but DVC watches only %s. Give the folder as the dataset's path.", file, path)


@contextmanager
def _about(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _check_entries(params: Params) -> None:
    for block in map(str, _ENTRY_BLOCKS):
        keys = [key for stage in stages_of(block) for key in stage.keys]
        for name in params.block(block):
            entry = params.entry(block, name)
            if missing := [key for key in ("dataset", *keys) if key not in entry]:
                raise InputError(f"{block}.{name} lacks {some(missing)}.")
            with _about(f"{block}.{name}"):
                params.entry("datasets", str(entry["dataset"]))
    for blocks in SHARING_NAMES:
        counts = Counter(name.casefold() for block in blocks for name in params.block(block))
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"The names under {', '.join(blocks)} must all differ, and {some(twice)} is there twice.")


def _check_feature(params: Params, name: str) -> str:
    """Gives what the feature offers to a model."""
    stage = STAGES[params.block_of(name)]
    entry = params.feature(name, stage.builds_on)
    settings = stage.parse(entry.where, entry.values)
    if stage.name == "vilbert":
        settings.check_inputs(entry.where, bool(entry.used))
    if not isinstance(settings, EmbedSettings):
        return stage.name
    with _about(entry.where):
        settings.check_inputs(bool(entry.used))
    return "taxonomy" if settings.method == "line" else "vectors"


def _check_effects(params: Params) -> None:
    """A block may serve many runs, so a setting is refused only if it has an effect on none of them."""
    conditions: dict[str, list[str | None]] = {}
    for name in params.runs:
        entry = params.run(name)
        with _about(f"The run {name}"):
            found = _unused_in(entry)
        for key, place in entry.origins.items():
            if not key.startswith("train.") or has_epochs(model_class(entry.model)):
                conditions.setdefault(key if place == "train" else f"{place}.{key}", []).append(found.get(key))
    for key, by_run in conditions.items():
        if all(by_run):
            raise UnusedSettingError(key, str(by_run[0]))


def _unused_in(entry: RunEntry) -> dict[str, str]:
    run = job_of(entry).run
    if not entry.sources:
        return unused(run)
    found = unused(run.changed({"sources": [source.name for source in entry.sources]}))
    default = model_class(run.model).config_class().model_fields["sources"].default
    if tuple(listed(run.model_values.get("sources", default))) != default:
        found["sources"] = "`nextitem fit`; in a project, each entry under `cascades` names its own"
    return found


def _check_readers(params: Params, cutoffs: tuple[int, ...]) -> None:
    """The report, the studies and the exports."""

    def dataset_of(where: str, run: str) -> str:
        if run not in params.runs:
            raise unknown(f"run in {where}", run, params.runs)
        return params.runs[run]["dataset"]

    report = ReportSettings.parse("report", params.block("report"))
    if report.metric not in (
        None,
        *(metrics := [f"{name}@{k}" for name in ("recall", "mrr", "ndcg") for k in cutoffs]),
    ):
        raise unknown("report.metric", report.metric, metrics)
    if len({dataset_of("report.against", run) for run in report.against}) < len(report.against):
        raise InputError("report.against may name one run for each dataset.")
    for name in params.block("studies"):
        study = StudySettings.parse(f"studies.{name}", params.entry("studies", name))
        if len({dataset_of(f"studies.{name}", run) for run in study.runs}) != 1:
            raise InputError(f"studies.{name} must name some runs, all on one dataset.")
    for name in params.block("exports"):
        export = ExportSettings.parse(f"exports.{name}", params.entry("exports", name))
        with _about(f"exports.{name}"):
            params.contenders(export.dataset, export.runs)
            if export.allowed is not None and not Path(export.allowed).is_file():
                raise InputError(f"`allowed` must be the path of a stock list, and {export.allowed} is not a file.")
