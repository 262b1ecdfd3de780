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
from nextitem.cli.options import Assignments, Folder, Plugins
from nextitem.serving.cells import changed_cells
from nextitem.serving.output_formats import output_format

if TYPE_CHECKING:
    from nextitem.serving.recommender import Recommendation, Recommender

Items = Annotated[list[str] | None, typer.Argument(help="A session's item ids, oldest first.")]
Length = Annotated[int, typer.Option("-k", min=1, help="The length of each list.")]
User = Annotated[str | None, typer.Option(help="A user's id. Their saved history goes before the items.")]
Actions = Annotated[str | None, typer.Option(help="One for each item, as view,,cart. An empty one is unknown.")]
Ratings = Annotated[str | None, typer.Option(help="One for each item, as 5,,3.5.")]
Times = Annotated[str | None, typer.Option(help="One for each item, as ISO text or seconds since 1970.")]
ExcludeSeen = Annotated[bool, typer.Option("--exclude-seen", help="Leave out the history's own items.")]
Allowed = Annotated[Path | None, typer.Option(help="A table with an item column, or an id per line: keep to these.")]
Exclude = Annotated[list[str] | None, typer.Option(help="Leave out these ids, as p1,p2. May repeat.")]
ExcludeActions = Annotated[
    list[str] | None, typer.Option(help="Leave out what the customer has met with these actions, as order,cart.")
]
Where = Annotated[list[str] | None, typer.Option(help="Keep to a value, as brand=acme or category=Shoes. May repeat.")]
SameCategory = Annotated[bool, typer.Option("--same-category", help="Keep to the latest item's category.")]
MaxPerCategory = Annotated[int | None, typer.Option(min=1, help="The most items from one category.")]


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
    exclude: Exclude = None,
    exclude_actions: ExcludeActions = None,
    where: Where = None,
    same_category: SameCategory = False,
    max_per_category: MaxPerCategory = None,
    similar: Annotated[bool, typer.Option("--similar", help="For each item, the items most like it.")] = False,
    queries: Annotated[Path | None, typer.Option("--input", help="A session per line, or an events table.")] = None,
    users: Annotated[Path | None, typer.Option(help="A table with a user column, or an id per line.")] = None,
    output: Annotated[Path | None, typer.Option(help="A .csv, .csv.gz or .parquet file for the lists.")] = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Give the next items for one session or user, or for a file of sessions or of users."""
    file = queries or users
    if sum(map(bool, (items or user, queries, users))) != 1 or (output and not file) or (assignments and not queries):
        raise InputError(
            "Give either item ids or --user, or a file with --input or --users. "
            "--output belongs to a file, and --set to --input."
        )
    if (file and (similar or actions or ratings or times)) or (similar and (user or actions or ratings or times)):
        raise InputError(
            "--actions, --ratings and --times belong to one session's ids, and --similar to item ids alone."
        )
    if output:
        output_format(output)  # a wrong name is refused before the work, not after it
    recommender = _open(folder, plugins)
    options = _details(actions, ratings, times) | _rules(recommender, allowed, exclude, exclude_actions, where)
    options.update(exclude_seen=exclude_seen or similar, same_category=same_category, max_per_category=max_per_category)
    if users:
        from nextitem.serving.files import recommend_users

        recommend_users(recommender, users, output, k, **options)
        return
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
    exclude: Exclude = None,
    exclude_actions: ExcludeActions = None,
    where: Where = None,
    same_category: SameCategory = False,
    max_per_category: MaxPerCategory = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    plugins: Plugins = None,
) -> None:
    """Say why the best items are recommended."""
    from nextitem.serving.explanations import as_text

    if not (items or user):
        raise InputError("Give item ids or --user.")
    recommender = _open(folder, plugins)
    options = _details(actions, ratings, times) | _rules(recommender, allowed, exclude, exclude_actions, where)
    options.update(exclude_seen=exclude_seen, same_category=same_category, max_per_category=max_per_category)
    found = recommender.explain(items or (), k, user, target=target, **options)
    text = json.dumps(found, indent=2, ensure_ascii=False) if as_json else as_text(found)
    print(escape_controls(text, keep="\n"))


def serve(
    folder: Folder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(envvar="NEXTITEM_TOKEN", help="A secret for requests to send. Prefer the variable."),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes. Each takes a core and a copy of the model.")] = 1,
    allowed: Allowed = None,
    plugins: Plugins = None,
) -> None:
    """Answer over HTTP, and take up each new model in the folder."""
    from nextitem.export.publish import model_in
    from nextitem.serving.http import server

    service = server.Service(model_in(folder), allowed, plugins or [], token, nextitem.__version__)
    server.serve(service, host, port, workers)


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


def _details(actions: str | None, ratings: str | None, times: str | None) -> dict[str, Any]:
    lists = {"actions": actions, "ratings": ratings, "times": times}
    return {name: text.split(",") for name, text in lists.items() if text}


def _rules(
    recommender: "Recommender",
    allowed: Path | None,
    exclude: list[str] | None,
    exclude_actions: list[str] | None,
    where: list[str] | None,
) -> dict[str, Any]:
    """The rules that come as text or as a file, as Python takes them."""
    rules: dict[str, Any] = {}
    if allowed:
        from nextitem.serving.id_files import read_allowed

        rules["allowed"] = read_allowed(allowed, recommender.rules.reading.get("item"))
    if exclude:  # an id may hold a comma itself
        lists = [[text] if text in recommender.numbers else text.split(",") for text in exclude]
        rules["exclude"] = [item.strip() for ids in lists for item in ids if item]
    if exclude_actions:
        rules["exclude_actions"] = ",".join(exclude_actions)
    for condition in where or ():
        attribute, sign, value = condition.partition("=")
        if not sign:
            raise InputError(f"--where takes an attribute and a value, as brand=acme, not {condition!r}.")
        rules.setdefault("where", {}).setdefault(attribute, []).append(value)
    return rules
