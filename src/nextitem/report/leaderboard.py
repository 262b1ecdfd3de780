"""The report stage: a table for each dataset, best run first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nextitem.core.storage import read_json, write_text


def write_leaderboard(runs: Mapping[str, Mapping[str, Any]], metrics: Path) -> str:
    """It follows `runs`, not the files: a run that was removed leaves its metrics behind."""
    lines = ["# Leaderboard", "", "Test figures in percent, ranking the whole catalogue or each logged impression."]
    for dataset in dict.fromkeys(run["dataset"] for run in runs.values()):
        summary = read_json(metrics / "datasets" / f"{dataset}.json")
        results = {
            name: read_json(metrics / "runs" / f"{name}.json")
            for name, run in runs.items()
            if run["dataset"] == dataset
        }
        lines += ["", f"## {dataset}" + " (synthetic: says nothing about real data)" * summary["synthetic"], ""]
        lines += [_protocol(summary), "", *_table(results, runs)]
        for doubt in summary["warnings"]:
            lines += ["", f"Warning: {_as_text(doubt)}"]
    text = "\n".join(lines) + "\n"
    write_text(metrics / "leaderboard.md", text)
    return text


def _protocol(summary: Mapping[str, Any]) -> str:
    seen = "left out" if summary["exclude_seen"] else "allowed"
    sizes = "{items:,} items, {train_cases:,} training cases, {test_cases:,} test cases".format(**summary)
    return f"Split: {summary['protocol']}; {sizes}; seen items are {seen}."


def _table(results: Mapping[str, Mapping[str, Any]], runs: Mapping[str, Mapping[str, Any]]) -> list[str]:
    cutoffs = sorted(int(key.partition("@")[2]) for key in next(iter(results.values())) if key.startswith("recall@"))
    top = cutoffs[-1]
    columns = [*(f"recall@{k}" for k in cutoffs[-2:]), f"mrr@{top}", f"ndcg@{top}", f"coverage@{top}"]
    columns += [f"cold_recall@{top}"] * any(f"cold_recall@{top}" in figures for figures in results.values())
    if "auc" in next(iter(results.values())):
        columns = ["auc", "mrr", "ndcg@5", "ndcg@10"]
    leading = "auc" if "auc" in columns else f"recall@{top}"
    rows = [["run", "model", *columns]]
    for name in sorted(results, key=lambda name: -results[name][leading]):
        rows.append([name, runs[name]["model"], *(f"{100 * results[name].get(column, 0):.2f}" for column in columns)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width if place < 2 else "-" * (width - 1) + ":" for place, width in enumerate(widths)])
    aligned = (
        [cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(row)] for row in rows
    )
    return [f"| {' | '.join(row)} |" for row in aligned]


def _as_text(text: str) -> str:
    """Warnings quote the user's ids, which must not act as Markdown or HTML."""
    return "".join(f"\\{char}" if char in "\\`*_[]<>&|!~$" else char for char in text)
