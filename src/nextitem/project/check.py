"""The check stage: find the mistakes in params.yaml before any other stage runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextitem.core.console import notes
from nextitem.core.errors import InputError, some, unknown
from nextitem.core.feature import KINDS
from nextitem.core.settings import UnusedSettingError, listed
from nextitem.datasets.download import parse_download
from nextitem.datasets.formats import find_format
from nextitem.datasets.parsing.source import matches
from nextitem.datasets.settings import ColumnSettings
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.embeddings.settings import EmbedSettings
from nextitem.evaluation.evaluate import EvaluateSettings
from nextitem.export.settings import ExportSettings
from nextitem.models import model_class, model_names
from nextitem.prepare.settings import SessionizeSettings, SplitSettings
from nextitem.project.jobs import job_of
from nextitem.project.params import SHARING_NAMES, Params, RunEntry
from nextitem.project.plan import parse_feature
from nextitem.report.settings import ReportSettings, StudySettings
from nextitem.training.effects import unused
from nextitem.training.features import assign
from nextitem.training.fitting import has_epochs
from nextitem.training.settings import TrainSettings

_NEEDS = {
    **dict.fromkeys(["graph", "text", "exports"], ()),
    **dict.fromkeys(["image", "regions"], ("path",)),
    **dict.fromkeys(["vilbert", "embed"], ("uses",)),
    "runs": ("model", "uses"),
    "cascades": ("sources", "uses"),
}
_BLOCKS = ("datasets", *_NEEDS, "models", "train", "evaluate", "report", "studies", "launch")


def check(params: Params) -> None:
    for block in params.blocks.keys() - set(_BLOCKS):
        raise unknown("block of params.yaml", block, _BLOCKS)
    if absent := [block for block in _BLOCKS if block not in params.blocks]:
        raise InputError(f"params.yaml lacks {some(absent)}. A block with nothing in it is written `name: {{}}`.")
    for name in params.block("models").keys() - set(model_names()):
        raise unknown("model", name, model_names())
    TrainSettings.parse("train", params.block("train"))
    cutoffs = EvaluateSettings.parse("evaluate", params.block("evaluate")).k
    for name in params.block("datasets"):
        with _about(f"datasets.{name}"):
            dataset = params.dataset(name)
            find_format(dataset.format)
            parse_download(dataset.download, dataset.format)
            ColumnSettings.parse("columns", dataset.columns)
            SessionizeSettings.parse("sessionize", dataset.sessionize)
            SplitSettings.parse("split", dataset.split)
            _warn_of_unwatched_files(Path(dataset.path))
    _check_entries(params)
    offers = {name: _check_feature(params, block, name) for block in KINDS for name in params.block(block)}
    for name, entry in params.runs.items():
        with _about(f"The run {name}"):
            if "sources" in model_class(str(entry["model"])).requires and name in params.block("runs"):
                raise InputError("it builds on other runs, so it belongs under `cascades`.")
            job = job_of(params.run(name))
            assign(
                job.run.model,
                [(offers[path.name], path.name) for path in job.features if offers[path.name] != "regions"],
            )
    _check_effects(params)
    _check_readers(params, cutoffs)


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
    for block, keys in _NEEDS.items():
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


def _check_feature(params: Params, block: str, name: str) -> str:
    """Gives what the feature offers to a model."""
    where = f"{block}.{name}"
    dataset, values, _ = params.feature(block, name)
    if block in ("image", "regions"):
        values = params.pictured(block, name)[2]
    regions = params.features(where, dataset, values, ("regions",), none="tables") if block == "vilbert" else []
    graphs = params.features(where, dataset, values, ("graph",)) if block == "embed" else []
    settings = parse_feature(block, where, values)
    if block == "vilbert":
        settings.check_inputs(where, bool(regions))
    if not isinstance(settings, EmbedSettings):
        return block
    with _about(where):
        settings.check_inputs(bool(graphs))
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
            export.contenders(params)
