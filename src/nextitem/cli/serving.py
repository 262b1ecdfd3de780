"""The subcommands that ask a trained model."""

import csv
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import nextitem
from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.escapes import escape_controls
from nextitem.cli.options import Assignments, Plugins
from nextitem.serving.cells import changed_cells
from nextitem.serving.output_formats import output_format

if TYPE_CHECKING:
    from nextitem.serving.recommender import Recommendation, Recommender

Folder = Annotated[Path, typer.Argument(help="The --out folder of fit, models/<run> or exports/<name>/model.")]
Items = Annotated[list[str] | None, typer.Argument(help="A session's item ids, oldest first.")]
Length = Annotated[int, typer.Option("-k", min=1, help="The length of each list.")]
User = Annotated[str | None, typer.Option(help="A user's id. Their saved history goes before the items.")]
Actions = Annotated[str | None, typer.Option(help="One for each item, as view,,cart. An empty one is unknown.")]
Ratings = Annotated[str | None, typer.Option(help="One for each item, as 5,,3.5.")]
Times = Annotated[str | None, typer.Option(help="One for each item, as ISO text or seconds since 1970.")]
ExcludeSeen = Annotated[bool, typer.Option("--exclude-seen", help="Leave out the history's own items.")]
Allowed = Annotated[Path | None, typer.Option(help="A table with an item column, or an id per line: keep to these.")]


def recommend(
    folder: Folder,
    items: Items = None,
    k: Length = 20,
    user: User = None,
    actions: Actions = None,
    ratings: Ratings = None,
    times: Times = None,
    exclude_seen: ExcludeSeen = False,
    allowed: Allowed = None,
    similar: Annotated[bool, typer.Option("--similar", help="For each item, the items most like it.")] = False,
    queries: Annotated[Path | None, typer.Option("--input", help="A session per line, or an events table.")] = None,
    output: Annotated[Path | None, typer.Option(help="A .csv, .csv.gz or .parquet file for the lists.")] = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Give the next items for one session or user, or for a file of sessions."""
    if bool(items or user) == bool(queries) or (not queries and (output or assignments)):
        raise InputError("Give either item ids or --user, or a file with --input, to which --output and --set belong.")
    if (queries and (similar or actions or ratings or times)) or (similar and (user or actions or ratings or times)):
        raise InputError(
            "--actions, --ratings and --times belong to one session's ids, and --similar to item ids alone."
        )
    if output:
        output_format(output)  # a wrong name is refused before the work, not after it
    recommender = _open(folder, plugins)
    options = _options(recommender, actions, ratings, times, exclude_seen or similar, allowed)
    if queries:
        from nextitem.pipeline.assignments import parse_assignments
        from nextitem.serving.files import recommend_file

        columns = parse_assignments(assignments or (), ["columns"])["columns"]
        recommend_file(recommender, queries, output, k, columns, **options)
        return
    if items and similar:
        lists = dict(zip(items, recommender.recommend_many([[item] for item in items], k, **options), strict=True))
    else:
        lists = {"0": recommender.recommend(items or (), k, user, **options)}
    _print_lists(lists)


def explain(
    folder: Folder,
    items: Items = None,
    k: Length = 3,
    user: User = None,
    target: Annotated[str | None, typer.Option(help="Explain this item, in place of the best ones.")] = None,
    actions: Actions = None,
    ratings: Ratings = None,
    times: Times = None,
    exclude_seen: ExcludeSeen = False,
    allowed: Allowed = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    plugins: Plugins = None,
) -> None:
    """Say why the best items are recommended."""
    from nextitem.serving.explanations import as_text

    if not (items or user):
        raise InputError("Give item ids or --user.")
    recommender = _open(folder, plugins)
    options = _options(recommender, actions, ratings, times, exclude_seen, allowed)
    found = recommender.explain(items or (), k, user, target=target, **options)
    text = json.dumps(found, indent=2, ensure_ascii=False) if as_json else as_text(found)
    print(escape_controls(text, keep="\n"))


def _print_lists(lists: dict[str, list["Recommendation"]]) -> None:
    cells = changed_cells([*lists, *(entry.item for found in lists.values() for entry in found)], printed=True)
    lines = csv.writer(sys.stdout, lineterminator="\n")
    lines.writerow(["query", "rank", "item", "score", "source"])
    for query, found in lists.items():
        for rank, (item, score, source) in enumerate(found, 1):
            lines.writerow([cells.get(query, query), rank, cells.get(item, item), f"{score:.7g}", source])


def _open(folder: Path, plugins: Plugins) -> "Recommender":
    recommender = nextitem.load(folder, plugins or ())
    if recommender.rules.synthetic:
        notes.info("This model was trained on synthetic data.")
    return recommender


def _options(
    recommender: "Recommender",
    actions: str | None,
    ratings: str | None,
    times: str | None,
    exclude_seen: bool,
    allowed: Path | None,
) -> dict[str, Any]:
    lists = {"actions": actions, "ratings": ratings, "times": times}
    options: dict[str, Any] = {name: text.split(",") for name, text in lists.items() if text}
    if allowed:
        from nextitem.serving.allowed import read_allowed

        options["allowed"] = read_allowed(allowed, recommender.rules.reading.get("item"))
    return options | {"exclude_seen": exclude_seen}
