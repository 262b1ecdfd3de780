"""Train and evaluate the runs and cascades, and report on them."""

from pathlib import Path

from nextitem.base.storage import digest, write_json, write_text
from nextitem.data.model_files import MANIFEST, VALIDATION
from nextitem.pipeline.stage import SPLIT_FILES, USES, Call, Output, files, in_git, stage

_TRAINING_INPUTS = [*SPLIT_FILES, *files("split", "titles.json"), USES]
_CURVES = "metrics/curves/{name}"
_EVALUATION = {
    "params": ["evaluate"],
    "deps": ["data/{dataset}/split", "models/{name}"],
    "shared": True,
}
_FIGURES = [
    in_git("metrics/runs/{name}.json"),
    Output("ranks/{name}.safetensors"),
    Output("metrics/headline/{name}.json", "metrics", {"cache": False}),
    Output("ranks/{name}.json"),  # has real histories, so it stays out of git
]


@stage(
    "runs",
    params=["runs.{name}", "models.{model}", "train"],
    deps=[*_TRAINING_INPUTS, "data/code/models/{model}.txt"],
    outs=[
        "models/{name}",
        Output(f"{_CURVES}/loss.csv", "plots", {"cache": False, "x": "epoch", "y": "loss"}),
        Output(f"{_CURVES}/validation.csv", "plots", {"cache": False, "x": "epoch", "y": "recall@20"}),
        "data/{dataset}/trained/{name}.txt",
    ],
    keys=["model", "uses"],
    shared=True,
)
def train(call: Call) -> None:
    """Train a model, choose its epoch on validation, and train it again with validation added."""
    from nextitem.pipeline.jobs import train_entry

    model, loss_curve, _, checksum = call.outs
    train_entry(call.params, call.name, model, loss_curve.parent)
    write_text(checksum, digest(model / MANIFEST, model / VALIDATION) + "\n")


@stage("runs", _FIGURES, **_EVALUATION)
def evaluate(call: Call) -> None:
    """Measure a run on the test cases."""
    _evaluate(call)


# dvc.yaml cannot list a cascade's sources as dependencies. This quick stage follows every run of the dataset instead,
# and its output changes only with the cascade's own sources.
@stage(
    "cascades",
    params=["cascades.{name}.sources"],
    deps=["data/{dataset}/trained"],
    outs=["data/{dataset}/sources/{name}.json"],
)
def sources(call: Call) -> None:
    """Note the checksums of a cascade's sources."""
    names = [folder.name for folder in call.params.run(call.name).sources]
    write_json(call.out, {name: (call.data / "trained" / f"{name}.txt").read_text().strip() for name in names})


@stage(
    "cascades",
    params=["cascades.{name}", "models.cascade", "train"],
    deps=[*_TRAINING_INPUTS, "data/{dataset}/sources/{name}.json", "data/code/models/cascade.txt"],
    outs=["models/{name}", in_git(_CURVES)],
    keys=["sources", "uses"],
    shared=True,
)
def cascade(call: Call) -> None:
    """Learn to rank the candidates of runs that are trained already."""
    from nextitem.pipeline.jobs import train_entry

    train_entry(call.params, call.name, *call.outs)


@stage("cascades", _FIGURES, **_EVALUATION)
def evaluate_cascade(call: Call) -> None:
    """Measure a cascade on the test cases."""
    _evaluate(call)


@stage(
    None,
    params=["runs", "cascades", "studies", "report"],
    # The ranks hold each model's checksum, so they also change with its curves.
    deps=["metrics/runs", "metrics/datasets", "ranks"],
    outs=[
        "report/index.html",
        *(in_git(f"metrics/leaderboard.{suffix}") for suffix in ("md", "csv", "tex")),
    ],
)
def report(call: Call) -> None:
    """Write the report and the leaderboard."""
    from nextitem.report.report import write_report
    from nextitem.report.settings import ReportSettings, StudySettings

    params = call.params
    settings = ReportSettings.parse("report", params.block("report"))
    studies = [StudySettings.parse(f"studies.{name}", entry) for name, entry in params.block("studies").items()]
    models = {
        dataset: {name: entry["model"] for name, entry in params.runs.items() if entry["dataset"] == dataset}
        for dataset in params.block("datasets")
    }
    # Only the thumbnails come from there. A dependency cannot be a list, so a redrawn picture alone reruns nothing.
    paths = {dataset: Path(params.dataset(dataset).path) for dataset in models}
    page, *leaderboards = call.outs
    print(write_report(params.folders.root, models, paths, settings, studies, page, leaderboards))


def _evaluate(call: Call) -> None:
    from nextitem.evaluation.evaluate import EvaluateSettings, evaluate, headline

    settings = EvaluateSettings.parse("evaluate", call.params.block("evaluate"))
    metrics_file, ranks_file, headline_file, examples_file = call.outs
    model = call.params.folders.model(call.name)
    metrics = evaluate(call.data / "split", model, settings, metrics_file, ranks_file, examples_file)
    write_json(headline_file, headline(metrics, settings))
