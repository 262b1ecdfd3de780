"""The subcommands that give a saved model newer events."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import nextitem
from nextitem.cli.options import Folder, Plugins

Files = Annotated[Path, typer.Argument(help="A file, a folder, an archive or a quoted glob.")]
Format = Annotated[str | None, typer.Option("--format", help="The layout of the files. Default: table.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="columns.KEY=VALUE", help="A setting that differs from the fit's; may repeat."),
]


def evaluate(
    folder: Folder,
    path: Files,
    k: Annotated[int, typer.Option("-k", min=1, help="The length of each list.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    format_name: Format = None,
    assignments: Columns = None,
    plugins: Plugins = None,
) -> None:
    """Score a saved model on newer events, beside the simple baselines."""
    found = nextitem.evaluate(folder, path, k, _columns(assignments), format=format_name, plugins=plugins or ())
    print(json.dumps(found, indent=2) if as_json else _as_text(found, k))


def update(
    folder: Annotated[Path, typer.Argument(help="The --out folder of fit, or exports/<name>.")],
    path: Annotated[Path, typer.Argument(help="Events, an items file, or a folder with both.")],
    assignments: Columns = None,
    plugins: Plugins = None,
) -> None:
    """Add newer events and new items to a saved model, in place."""
    found = nextitem.update(folder, path, columns=_columns(assignments), plugins=plugins or ())
    print(_what_was_added(found))


def _what_was_added(found: dict[str, Any]) -> str:
    if not found["changed"]:
        return "The model has all of this already, and stays as it is."
    lines = ["Added {events:,} events, {users:,} users and {items:,} items.".format(**found)]
    if found["repeated_events"]:
        lines.append(f"Left out {found['repeated_events']:,} events that the model had already.")
    if found["waiting_items"]:
        lines.append(
            f"{found['waiting_items']:,} new items wait for their first event. "
            "A model that reads content, fitted with train.cold_items=true, recommends such items at once."
        )
    if found["retired_items"]:
        lines.append(f"{found['retired_items']:,} items have left the catalogue, and are not recommended.")
    if found["until"]:
        lines.append(f"The model's events now end at {found['until']}.")
    return "\n".join(lines)


def _columns(assignments: list[str] | None) -> dict[str, Any]:
    from nextitem.pipeline.assignments import parse_assignments

    return parse_assignments(assignments or (), ["columns"])["columns"]


def _as_text(found: dict[str, Any], k: int) -> str:
    name = found["model"]
    version = f"nextitem {found['version']}" if found["version"] else "an earlier nextitem"
    lines = [
        f"{name}, saved by {version}, has learned from events{_period(found['learned']) or ' without dates'}.",
        f"Tested on {found['cases']:,} cases among {found['events']:,} newer events{_period(found['tested'])}"
        + " of synthetic data" * found["synthetic"]
        + f". Left out as targets: {found['events_left_out']:,} events.",
        found["question"],
    ]
    metrics = [f"{metric}@{k}" for metric in ("recall", "mrr", "ndcg", "coverage")]
    rows = [(f"{name} (saved)", found["metrics"]), *found["baselines"].items()]
    width = max(len(label) for label, _ in rows) + 2
    lines.append(" " * (width + 2) + "".join(f"{metric:>13}" for metric in metrics))
    for label, figures in rows:
        lines.append(f"  {label:<{width}}" + "".join(f"{figures[metric]:>13.4f}" for metric in metrics))
    lines.append(f"{found['metrics']['unseen_targets']:.1%} of the targets are items without an event in training.")
    return "\n".join(lines)


def _period(dates: dict[str, str | None]) -> str:
    return "".join(f" {word} {dates[word]}" for word in ("from", "until") if dates[word])
