"""The report stage."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nextitem.base.console import notes
from nextitem.base.storage import write_text
from nextitem.report.formats import as_csv, as_latex, as_markdown
from nextitem.report.page import as_html
from nextitem.report.results import Results
from nextitem.report.settings import ReportSettings, StudySettings
from nextitem.report.tables import Section


def write_report(
    root: Path,
    models: Mapping[str, Mapping[str, str]],
    dataset_paths: Mapping[str, Path],
    settings: ReportSettings,
    studies: Sequence[StudySettings],
    page: Path,
    leaderboards: Sequence[Path],
) -> str:
    """`models` has, for each dataset, the model of each run. Gives the leaderboard as Markdown."""
    results = [
        Results(dataset, dataset_paths[dataset], runs, settings.metric, root)
        for dataset, runs in models.items()
        if runs
    ]
    sections = [Section.of(each, settings.against, studies) for each in results]
    texts = {".md": as_markdown(sections), ".csv": as_csv(sections), ".tex": as_latex(sections)}
    write_text(page, as_html(sections))
    for path in leaderboards:
        write_text(path, texts[path.suffix])
    notes.info("The report is %s.", page)
    return texts[".md"]
