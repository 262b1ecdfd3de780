"""The report's tables, before they take any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextitem.report.results import Result, Results
from nextitem.report.settings import StudySettings
from nextitem.report.statistics import LEVEL

BETTER, WORSE, UNFINISHED = "↑", "↓", "†"


class Cell(NamedTuple):
    mean: float | None
    sd: float | None  # over seeds
    mark: str

    def __str__(self) -> str:
        if self.mean is None:
            return ""
        return f"{100 * self.mean:.2f}" + ("" if self.sd is None else f" ± {100 * self.sd:.2f}")


class Row(NamedTuple):
    label: str
    run: Result
    cells: list[Cell]
    interval: tuple[float, float]  # these two are of the first column
    p: float | None


@dataclass(frozen=True)
class Table:
    title: str
    results: Results
    against: str  # a row's label
    rows: list[Row]
    departures: Sequence[str] = ()

    @classmethod
    def of(
        cls, title: str, results: Results, runs: Mapping[str, str], against: str, departures: Sequence[str] = ()
    ) -> "Table":
        """`runs` gives each label's run."""
        reference, resampler = results.runs[runs[against]], results.resampler
        others = [results.runs[name] for name in dict.fromkeys(runs.values()) if name != reference.name]
        p_values = {
            (run.name, column): p
            for column, sums in reference.sums.items()
            for run, p in zip(others, resampler.p_values([run.sums[column] for run in others], sums), strict=True)
        }

        def cell(run: Result, column: str) -> Cell:
            mean, differs = run.metrics.get(column), p_values.get((run.name, column), 1) < LEVEL
            mark = (BETTER if run.metrics[column] > reference.metrics[column] else WORSE) if differs else ""
            return Cell(mean, run.metrics.get("sd", {}).get(column), mark)

        def row(label: str, run: Result) -> Row:
            cells, interval = (
                [cell(run, column) for column in results.columns],
                resampler.interval(run.sums[results.metric]),
            )
            return Row(label, run, cells, interval, p_values.get((run.name, results.metric)))

        return cls(
            title, results, against, [row(label, results.runs[name]) for label, name in runs.items()], departures
        )

    @property
    def legend(self) -> str:
        return f"{self.marks}. The interval and p are of {self.results.metric}."

    @property
    def marks(self) -> str:
        parts = [f"{BETTER} {WORSE} better or worse than {self.against} (paired test, Holm's correction, p < {LEVEL})"]
        parts += ["± the standard deviation over seeds"] * any(row.cells[0].sd is not None for row in self.rows)
        parts += [f"{UNFINISHED} the best epoch was the last, so more may help"] * any(
            row.run.unfinished for row in self.rows
        )
        return "; ".join(parts)


def p_text(p: float | None) -> str:
    return "" if p is None else f"{p:.3f}" if p >= 0.001 else "<0.001"


def interval_text(interval: tuple[float, float]) -> str:
    return " to ".join(f"{100 * end:.2f}" for end in interval)


@dataclass(frozen=True)
class Study:
    title: str
    tables: list[Table]
    sweeps: list[Table]

    @classmethod
    def of(cls, settings: StudySettings, results: Results) -> "Study":
        tables, sweeps = (
            [
                Table.of(f"{settings.title}: {title}", results, runs, next(iter(runs)), settings.departures)
                for title, runs in groups.items()
                if runs
            ]
            for groups in (settings.tables, settings.sweeps)
        )
        return cls(settings.title, tables, sweeps)


@dataclass(frozen=True)
class Section:
    """All that is said about one dataset."""

    results: Results
    leaderboard: Table  # its marks are against the chosen run
    ranking: Table  # and these against the leader
    studies: list[Study]

    @classmethod
    def of(cls, results: Results, chosen: Sequence[str], studies: Sequence[StudySettings]) -> "Section":
        names, leader = {name: name for name in results.runs}, next(iter(results.runs))
        against = next((name for name in chosen if name in names), leader)
        tables = {run: Table.of("Ranking", results, names, run) for run in {against, leader}}
        own = [Study.of(study, results) for study in studies if study.runs[0] in names]
        return cls(results, tables[against], tables[leader], own)

    @property
    def tables(self) -> list[Table]:
        return [self.leaderboard, *(table for study in self.studies for table in study.tables + study.sweeps)]
