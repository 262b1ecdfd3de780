"""The `nextitem` command. Each subcommand imports what it needs, so that --help is quick."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from nextitem.core.console import command, notes
from nextitem.core.errors import InputError

app = typer.Typer(
    help="From interaction logs to evaluated next-item recommenders.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; may repeat.")]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    samples: Annotated[bool, typer.Option("--samples", help="Use generated files in the six public layouts.")] = False,
) -> None:
    """Create a DVC project with its own copy of the code."""
    from nextitem.project.init import init_project

    init_project(folder, samples)
    notes.info("Created %s. Run `dvc repro` in it, and edit params.yaml.", folder)


@app.command()
def fit(
    path: Annotated[Path, typer.Argument(help="A file, a folder, an archive or a quoted glob.")],
    out: Annotated[Path, typer.Option(help="The folder for the model and its metrics.")],
    model: Annotated[str, typer.Option(help="The model's name.")] = "cascade",
    format_name: Annotated[str, typer.Option("--format", help="The layout of the files.")] = "table",
    assignments: Assignments = None,
) -> None:
    """Read a log, train one model and evaluate it, without DVC."""
    from nextitem.project.fit import fit as fit_once

    metrics = fit_once(path, format_name, model, out, assignments or ())
    print(f"{model} on {metrics['cases']:,} test cases" + " of synthetic data" * metrics["synthetic"])
    for name, value in metrics.items():
        if isinstance(value, float):
            print(f"  {name:<15}{value:.4f}")


@app.command()
def recommend(
    folder: Annotated[Path, typer.Argument(help="The --out folder of fit, or models/<run>.")],
    items: Annotated[list[str] | None, typer.Argument(help="A session's item ids, oldest first.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="The length of each list.")] = 20,
    user: Annotated[str | None, typer.Option(help="A user's id. Their saved history goes before the items.")] = None,
    queries: Annotated[Path | None, typer.Option("--input", help="A session per line, or an events table.")] = None,
    output: Annotated[Path | None, typer.Option(help="A .csv or .parquet file for the lists.")] = None,
    assignments: Assignments = None,
) -> None:
    """Give the next items for one session or user, or for a file of sessions."""
    from nextitem.serving.recommender import Recommender

    if bool(items or user) == bool(queries) or (not queries and (output or assignments)):
        raise InputError("Give either item ids or --user, or a file with --input, to which --output and --set belong.")
    recommender = Recommender(folder)
    if recommender.rules.synthetic:
        notes.info("This model was trained on synthetic data.")
    if queries:
        from nextitem.project.assignments import parse_assignments
        from nextitem.serving.files import recommend_file

        recommend_file(recommender, queries, output, k, parse_assignments(assignments or (), ["columns"])["columns"])
    else:
        lines = csv.writer(sys.stdout, lineterminator="\n")
        found = recommender.recommend(items or (), k, user)
        lines.writerow(["query", "rank", "item", "score", "source"])
        lines.writerows([0, rank, item, f"{score:.7g}", source] for rank, (item, score, source) in enumerate(found, 1))


def main() -> None:
    with command():
        app()
