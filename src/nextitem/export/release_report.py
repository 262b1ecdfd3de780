"""The releases and their reviews, as text."""

from typing import Any

Record = dict[str, Any]

_METRICS = ("recall", "mrr", "ndcg", "coverage")


def page(name: str, records: list[Record], live: Record | None) -> str:
    """Markdown: the list of the releases, and then the review of each, newest first."""
    blocks = [f"# Releases of {name}", table_of(records, live)]
    for record in reversed(records):
        blocks += _review(record, _status(record, live))
    return "\n\n".join(blocks) + "\n"


def table_of(records: list[Record], live: Record | None) -> str:
    rows = []
    for record in reversed(records):
        names = record["number"], _status(record, live), record["made"], record["choice"]["run"], record["release"]
        rows.append([*names, record["data"]["events"], record["data"]["until"]])
    return _table(["Release", "Status", "Made", "Run", "Model's id", "Events", "Newest event"], rows)


def findings(record: Record) -> list[str]:
    """The main figures of a review, for the job's log."""
    lines = []
    if period := record.get("new_period"):
        metric = record["choice"]["metric"]
        best = max(period["baselines"], key=lambda name: period["baselines"][name][metric])
        lines.append(
            f"On {period['cases']:,} cases of the new period, release {record['previous']} had {metric} "
            f"{period['metrics'][metric]:.4f}, and the best baseline, {best}, {period['baselines'][best][metric]:.4f}."
        )
    for name, lists in record["lists"].items():
        if lists.get("new_entries") is not None:
            shares = _percent(lists["new_entries"]), _percent(lists["new_first_items"])
            lines.append(
                f"In the lists of {name}, {shares[0]} of the entries and {shares[1]} of the first items are new."
            )
    return lines


def _status(record: Record, live: Record | None) -> str:
    return "live" if record == live else record["status"]


def _review(record: Record, status: str) -> list[str]:
    blocks = [f"## Release {record['number']}: {status}"]
    if record["synthetic"]:
        blocks.append("The data is synthetic.")
    if "reasons" not in record:
        return [*blocks, "It was found in the export's folder, and has had no review."]
    for title, sentences in ("Reasons to hold it back", record["reasons"]), ("Warnings", record["warnings"]):
        if sentences:
            blocks += [f"### {title}", "\n".join(f"- {sentence}" for sentence in sentences)]
    previous = f"release {record['previous']}"
    if record["previous"]:
        blocks += [f"### How {previous} did on the new period", *_new_period(record)]
    blocks += [f"### The lists, beside those of {previous}" if record["previous"] else "### The lists", *_lists(record)]

    columns = {"This release": record["data"], previous.capitalize(): record.get("data_before")}
    data = {title: figures for title, figures in columns.items() if figures}
    rows = [[key.capitalize(), *(figures[key] for figures in data.values())] for key in record["data"]]
    blocks += ["### The data", _table(["", *data], rows)]

    choice = record["choice"]
    rows = [[f"{run} (chosen)" if run == choice["run"] else run, value] for run, value in choice["runs"].items()]
    rows += [[f"{name} (baseline)", value] for name, value in choice.get("baselines", {}).items()]
    rows.sort(key=lambda row: -row[1])
    return [*blocks, f"### The choice, on {choice['cases']:,} validation cases", _table(["", choice["metric"]], rows)]


def _new_period(record: Record) -> list[str]:
    period = record.get("new_period")
    if not period:
        return ["There is no case among events that it is known not to have seen."]
    dates = "".join(f" {word} {date}" for word, date in period["tested"].items() if date)
    metrics = [name for name in period["metrics"] if name.partition("@")[0] in _METRICS]
    models = {f"{period['model']} (release {record['previous']})": period["metrics"], **period["baselines"]}
    rows = [[name, *(figures[metric] for metric in metrics)] for name, figures in models.items()]
    return [
        f"{period['cases']:,} cases among {period['events']:,} events{dates}. {period['question']}\n"
        f"{_percent(period['metrics']['unseen_targets'])} of the targets were items that it had not met. "
        "The export's business rules are not applied.",
        _table(["", *metrics], rows),
    ]


def _lists(record: Record) -> list[str]:
    header = ["For", "Lists", "Before", "Different items", "Before", "New entries", "New first items"]
    rows = [
        [name, *(lists.get(key) for key in ("lists", "lists_before", "items", "items_before"))]
        + [_percent(lists.get(key)) for key in ("new_entries", "new_first_items")]
        for name, lists in record["lists"].items()
    ]
    return [_table(header, rows), "The shares are among the users, sessions or items that have a list in both."]


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _table(header: list[str], rows: list[list[Any]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    cells = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else value or ""
