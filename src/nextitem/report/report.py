"""The report stage."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from nextitem.core.storage import write_text
from nextitem.project.params import METRICS, RANKS, Params
from nextitem.report import charts, slices, tables
from nextitem.report.formats import INTRODUCTION, as_csv, as_latex, as_markdown
from nextitem.report.results import Results
from nextitem.report.settings import ReportSettings, StudySettings
from nextitem.report.tables import Section

PAGE = Path("report", "index.html")


def write_report(params: Params) -> str:
    """Gives the leaderboard as Markdown."""
    settings = ReportSettings.parse("report", params.block("report"))
    studies = [StudySettings.parse(f"studies.{name}", entry) for name, entry in params.block("studies").items()]
    sections = []
    for dataset in params.block("datasets"):
        if models := {name: run["model"] for name, run in params.runs.items() if run["dataset"] == dataset}:
            sections.append(
                Section.of(Results(dataset, models, settings.metric, METRICS, RANKS), settings.against, studies)
            )
    texts = {"md": as_markdown(sections), "csv": as_csv(sections), "tex": as_latex(sections)}
    write_text(PAGE, as_html(sections))
    for suffix, text in texts.items():
        write_text(METRICS / f"leaderboard.{suffix}", text)
    return texts["md"]


def as_html(sections: Sequence[Section]) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    modules = {"charts": charts, "slices": slices, "tables": tables}
    return pages.get_template("page.html").render(sections=sections, introduction=INTRODUCTION, **modules)
