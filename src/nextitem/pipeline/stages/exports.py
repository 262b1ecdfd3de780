"""The weekly job: choose the best run, train it on all events, write its lists, and publish both."""

from pathlib import Path
from typing import Any

from nextitem.base.storage import digest, read_json, read_manifest, write_json, write_manifest
from nextitem.data.model_files import MANIFEST
from nextitem.export.settings import ExportSettings
from nextitem.pipeline.params import Params
from nextitem.pipeline.stage import Call, Output, stage
from nextitem.pipeline.watched import EXPERIMENT, STOCK, is_experiment

_BUILT = "data/{dataset}/exports/{name}"
_PUBLISHED = ("choice.json", "model", "lists")


def _settings(call: Call) -> ExportSettings:
    return ExportSettings.parse(f"exports.{call.name}", call.params.entry("exports", call.name))


def _built(call: Call) -> Path:
    return call.data / "exports" / call.name


def _recipe(params: Params, run: str) -> dict[str, Any]:
    """It tells of the winner alone, so a change among the other runs retrains nothing."""
    entry = params.run(run)
    return {
        "run": run,
        "sha256": digest(params.folders.model(run) / MANIFEST),
        "features": {path.name: params.entry(params.block_of(path.name), path.name) for path in entry.features},
        "sources": [_recipe(params, source.name) for source in entry.sources],
    }


@stage(
    "exports",
    params=["exports.{name}", "runs", "cascades", "graph", "embed"],
    deps=["models", "data/{dataset}/split"],
    outs=[f"{_BUILT}/choice.json", f"{_BUILT}/recipe.json"],
)
def choose(call: Call) -> None:
    """Pick the best run on validation."""
    from nextitem.export.choose import choose

    settings = _settings(call)
    choice, recipe = call.outs
    runs = {name: call.params.folders.model(name) for name in call.params.contenders(call.dataset, settings.runs)}
    winner = choose(call.data / "split", runs, settings.metric, choice)
    write_manifest(recipe, _recipe(call.params, winner))


@stage(
    "exports",
    params=["datasets.{dataset}.split"],
    deps=[f"{_BUILT}/recipe.json", "data/{dataset}/tables", "data/{dataset}/sessions", "data/{dataset}/split"],
    outs=[f"{_BUILT}/model"],
    shared=True,
)
def refit(call: Call) -> None:
    """Train the winner on all events."""
    from nextitem.pipeline.refit import refit_export

    refit_export(call.params, read_manifest(_built(call) / "recipe.json")["run"], call.out)


# The output changes only with the ids. The export reads this copy, so its lists follow what DVC has recorded even if
# the file changes meanwhile.
@stage(
    "exports",
    params=["exports.{name}", "datasets.{dataset}.columns"],
    deps=[STOCK.as_posix()],
    outs=[f"{_BUILT}/stock.json"],
)
def stock(call: Call) -> None:
    """Note the ids of the export's stock list, if it has one."""
    from nextitem.pipeline.export_lists import read_stock

    write_json(call.out, read_stock(call.params, _settings(call)))


@stage(
    "exports",
    params=["exports.{name}"],
    deps=[f"{_BUILT}/model", f"{_BUILT}/stock.json", "data/{dataset}/sessions"],
    outs=[f"{_BUILT}/lists"],
)
def export(call: Call) -> None:
    """Write a list for every user or session, and one for every item."""
    from nextitem.pipeline.export_lists import write_export_lists

    ids = read_json(_built(call) / "stock.json")
    write_export_lists(_built(call) / "model", call.data / "sessions", _settings(call), ids, call.out)


# An experiment publishes nothing, yet DVC records the stage as done, so being one is a dependency.
# With these two flags, no command that runs stages or checks out files deletes or replaces the outputs.
@stage(
    "exports",
    params=[],
    deps=[*(f"{_BUILT}/{name}" for name in _PUBLISHED), EXPERIMENT.as_posix()],
    outs=[Output(f"exports/{{name}}/{name}", flags={"cache": False, "persist": True}) for name in _PUBLISHED],
)
def publish(call: Call) -> None:
    """Review the export and publish it as a release, unless this is an experiment or nothing has changed."""
    from nextitem.export.publish import leave_unpublished
    from nextitem.export.releases import Releases

    if is_experiment():
        leave_unpublished(_built(call), call.out.parent)
    else:
        Releases(call.out.parent).offer_build(_built(call), call.data / "tables" / "events.parquet")
