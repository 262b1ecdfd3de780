"""The report as one page of HTML."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from nextitem.report import charts, examples, slices, tables
from nextitem.report.formats import INTRODUCTION


def as_html(sections: Sequence[tables.Section]) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    modules = {"charts": charts, "examples": examples, "slices": slices, "tables": tables}
    return pages.get_template("page.html").render(sections=sections, introduction=INTRODUCTION, **modules)
