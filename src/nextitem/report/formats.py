"""The leaderboard as Markdown, CSV and LaTeX. Names and labels stay text in each."""

import csv
import re
from collections.abc import Sequence
from io import StringIO

from nextitem.base.escapes import guard_formula
from nextitem.report.tables import BETTER, UNFINISHED, WORSE, Row, Section, Table, interval_text, p_text

INTRODUCTION = "Test figures in percent, ranking the whole catalogue or each logged impression."
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    BETTER: r"$^{\uparrow}$",
    WORSE: r"$^{\downarrow}$",
    UNFINISHED: r"$^{\dagger}$",
}


def _grid(table: Table) -> list[list[str]]:
    def line(row: Row) -> list[str]:
        cells = (f"{cell}{cell.mark}" for cell in row.cells)
        return [
            row.label + UNFINISHED * row.run.unfinished,
            row.run.model,
            *cells,
            interval_text(row.interval),
            p_text(row.p),
        ]

    return [["run", "model", *table.results.columns, "95% interval", "p"], *map(line, table.rows)]


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def as_markdown(sections: Sequence[Section]) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*\[\]&|!~$#]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])|^[>+-]", r"\\\g<0>", _one_line(words))

    lines = ["# Leaderboard", "", INTRODUCTION]
    for section in sections:
        lines += ["", f"## {text(section.results.heading)}", "", section.results.protocol]
        for doubt in section.results.summary["warnings"]:
            lines += ["", f"Warning: {text(doubt)}"]
        for table in section.tables:
            lines += ["", f"### {text(table.title)}"] * (table is not section.leaderboard)
            rows = [list(map(text, row)) for row in _grid(table)]
            widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
            rows.insert(1, ["-" * (width - 1) + ("-" if n < 2 else ":") for n, width in enumerate(widths)])
            aligned = ([(cell.ljust if n < 2 else cell.rjust)(widths[n]) for n, cell in enumerate(row)] for row in rows)
            lines += ["", *(f"| {' | '.join(row)} |" for row in aligned), "", text(table.legend)]
            if table.departures:
                lines += ["", "Departures from the paper:", "", *(f"- {text(line)}" for line in table.departures)]
    return "\n".join(lines) + "\n"


def as_latex(sections: Sequence[Section]) -> str:
    def text(words: str) -> str:
        return "".join(_LATEX.get(char, char) for char in _one_line(words))

    lines = [r"% Needs \usepackage{booktabs}."]
    for section in sections:
        for table in section.tables:
            header, *rows = (" & ".join(map(text, row[:1] + row[2:-2])) + r" \\" for row in _grid(table))
            caption = f"{table.title}, on {section.results.heading}. {INTRODUCTION} {table.marks}."
            if table.departures:
                caption += " Departures from the paper: " + " ".join(table.departures)
            lines += ["", r"\begin{table}", r"\centering\small", rf"\caption{{{text(caption)}}}"]
            lines += [rf"\begin{{tabular}}{{l{'r' * len(section.results.columns)}}}", r"\toprule", header, r"\midrule"]
            lines += [*rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def as_csv(sections: Sequence[Section]) -> str:
    """Figures are fractions here, as in the metrics files."""

    def text(words: str) -> str:
        return guard_formula(_one_line(words))

    records = []
    for section in sections:
        results = section.results
        for table in section.tables:
            for row in table.rows:
                names = {"dataset": results.dataset, "table": table.title, "label": row.label, "run": row.run.name}
                names |= {"model": row.run.model, "against": table.against, "metric": results.metric}
                record: dict[str, object] = {key: text(value) for key, value in names.items()}
                record |= {
                    "low": round(row.interval[0], 6),
                    "high": round(row.interval[1], 6),
                    "p": row.p and round(row.p, 6),
                }
                record |= {"seeds": row.run.metrics.get("seeds", 1), "best_epoch_was_last": row.run.unfinished}
                record["synthetic"] = results.summary["synthetic"]
                for column, cell in zip(results.columns, row.cells, strict=True):
                    record |= {column: cell.mean, f"{column} sd": cell.sd}
                records.append(record)
    columns = list(dict.fromkeys(key for record in records for key in record))
    writer = csv.DictWriter(file := StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()
