"""The subcommands that train, and that make or edit a project."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.cli.options import Assignments, Plugins, new_app

add = new_app("Put a dataset, runs, a study or an export into params.yaml, with all that they need.")

Format = Annotated[str | None, typer.Option("--format", help="The layout of the files. Default: table.")]
Models = Annotated[
    list[str] | None, typer.Option("--model", help="A model to run on it; may repeat. Default: those that suit it.")
]
Seeds = Annotated[int | None, typer.Option(min=1, help="Repeat each run with this many seeds.")]
Trials = Annotated[int | None, typer.Option(min=1, help="Tune each run first, with this many trials.")]
DatasetName = Annotated[str, typer.Argument(help="A dataset of params.yaml, or a preset.")]


def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    source: Annotated[
        str | None, typer.Option("--from", help="Your own file or folder, in place of the examples.")
    ] = None,
    format_name: Format = None,
    models: Models = None,
    assignments: Assignments = None,
    empty: Annotated[bool, typer.Option("--empty", help="No datasets or runs, for `nextitem add` to fill.")] = False,
    samples: Annotated[bool, typer.Option("--samples", help="Use generated files in the six public layouts.")] = False,
) -> None:
    """Create a DVC project."""
    from nextitem.pipeline.init import add_samples, init_project

    if bool(source) + empty + samples > 1 or (not source and (format_name or models or assignments)):
        raise InputError("Give one of --from, --empty and --samples. --format, --model and --set belong to --from.")
    own = partial(_add_dataset, source, None, format_name, models, assignments, True) if source else None
    init_project(folder, bool(source) or empty or samples, add_samples if samples else own)
    notes.info("Created %s. Run `%s` in it.", folder, "nextitem add" if empty else "dvc repro")


def upgrade(
    set_edits_aside: Annotated[
        bool, typer.Option("--set-edits-aside", help="Go on where nextitem's files were edited, and keep copies.")
    ] = False,
) -> None:
    """Bring this project's files up to the installed version."""
    from nextitem.pipeline.params import Params
    from nextitem.pipeline.upgrade import upgrade as upgrade_project

    Params.of_project()
    upgrade_project(Path(), set_edits_aside)


def fit(
    path: Annotated[Path, typer.Argument(help="A file, a folder, an archive or a quoted glob.")],
    out: Annotated[Path, typer.Option(help="The folder for the model and its metrics.")],
    model: Annotated[str, typer.Option(help="The model's name.")] = "cascade",
    format_name: Format = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Read a log, train one model and evaluate it, without DVC."""
    from nextitem.base.plugins import use_plugins
    from nextitem.pipeline.fit import BLOCKS
    from nextitem.pipeline.fit import fit as fit_once

    use_plugins(plugins or ())
    metrics = fit_once(path, format_name or "table", model, out, _given(assignments, BLOCKS))
    print(metrics["question"])
    print(f"{model} on {metrics['cases']:,} test cases" + " of synthetic data" * metrics["synthetic"])
    for name, value in metrics.items():
        if isinstance(value, float):
            print(f"  {name:<15}{value:.4f}" + (f" ± {metrics['sd'][name]:.4f}" if "sd" in metrics else ""))


def tune(
    run: Annotated[str, typer.Argument(help="A run of params.yaml.")],
    trials: Annotated[int | None, typer.Option(min=1, help="Stop at this many in all. Without --time: 30.")] = None,
    time: Annotated[str | None, typer.Option(help="Stop after this long, such as 20m.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Put the best values into params.yaml.")] = False,
    storage: Annotated[str | None, typer.Option(help="A database URL for Optuna. Default: a file in tuning/.")] = None,
) -> None:
    """Search a run's settings on validation. A second call goes on from the first."""
    from nextitem.pipeline.tune import tune as tune_run

    _root()
    print(json.dumps(tune_run(run, trials or (sys.maxsize if time else 30), time, write, storage)))


@add.command("dataset")
def add_dataset(
    source: Annotated[str, typer.Argument(help="A file, a folder, or a preset such as diginetica.")],
    name: Annotated[str | None, typer.Option(help="Default: the file's or folder's own.")] = None,
    format_name: Format = None,
    models: Models = None,
    assignments: Assignments = None,
) -> None:
    """A dataset, with some runs on it."""
    _add_dataset(source, name, format_name, models, assignments, False, _root())


@add.command("runs")
def add_runs(
    dataset: DatasetName,
    models: Annotated[list[str], typer.Argument(help="The models' names.")],
    seeds: Seeds = None,
    trials: Trials = None,
    assignments: Assignments = None,
) -> None:
    """Models on a dataset."""
    from nextitem.pipeline.add import Additions
    from nextitem.pipeline.entries import RUN_BLOCKS

    with Additions(_root()) as additions:
        additions.runs(additions.known(dataset), models, _given(assignments, RUN_BLOCKS, seeds=seeds, trials=trials))


@add.command("study")
def add_study(
    name: Annotated[str, typer.Argument(help="sr-i2v, pdnn, tmrn, mmks or vmkgat.")],
    datasets: Annotated[
        list[str] | None, typer.Option("--dataset", help="In place of the paper's; may repeat.")
    ] = None,
    models: Annotated[list[str] | None, typer.Option("--model", help="A further baseline; may repeat.")] = None,
    paper: Annotated[bool, typer.Option("--paper", help="Take the paper's own settings.")] = False,
    seeds: Seeds = None,
    trials: Trials = None,
    assignments: Assignments = None,
) -> None:
    """A paper's baselines, ablations and sweeps."""
    from nextitem.pipeline import studies
    from nextitem.pipeline.add import Additions
    from nextitem.pipeline.entries import RUN_BLOCKS

    given = _given(assignments, RUN_BLOCKS, seeds=seeds, trials=trials)
    with Additions(_root()) as additions:
        studies.add_study(additions, name, datasets or (), models or (), paper, given)


@add.command("export")
def add_export(
    dataset: DatasetName, k: Annotated[int, typer.Option("-k", min=1, help="The length of each list.")] = 20
) -> None:
    """The weekly job: the best run, trained on all events, and its lists."""
    from nextitem.pipeline.add import Additions

    with Additions(_root()) as additions:
        additions.export(additions.known(dataset), k)


def _root() -> Path:
    """The project in the current folder."""
    from nextitem.pipeline.params import Params
    from nextitem.pipeline.upgrade import has_copied_code

    Params.of_project()
    if has_copied_code(Path()):
        notes.warning(
            "This project still runs its own copy of nextitem 0.1.0. `nextitem upgrade` brings it up to date."
        )
    return Path()


def _given(assignments: list[str] | None, blocks: Sequence[str], **train: int | None) -> dict[str, dict[str, Any]]:
    from nextitem.pipeline.assignments import parse_assignments

    return parse_assignments([*(assignments or ()), *(f"train.{key}={n}" for key, n in train.items() if n)], blocks)


def _add_dataset(
    source: str,
    name: str | None,
    format_name: str | None,
    models: Models,
    assignments: Assignments,
    export: bool,
    root: Path,
) -> None:
    from nextitem.pipeline.add import DATASET_BLOCKS, Additions
    from nextitem.pipeline.entries import RUN_BLOCKS

    given = _given(assignments, DATASET_BLOCKS + RUN_BLOCKS)
    with Additions(root) as additions:
        dataset = additions.dataset(source, name, format_name, given)
        additions.runs(dataset, models or additions.usual_models(dataset), given)
        if export:
            additions.export(dataset)
