"""Look at a dataset, to see which features and defaults suit it."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nextitem.core.console import notes
from nextitem.core.split import CONTENT, Split
from nextitem.datasets.download import download, parse_download
from nextitem.datasets.formats import find_format
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.models.parts.base import Profile
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.split import write_split
from nextitem.project.params import Dataset
from nextitem.project.plan import contents_of


@dataclass(frozen=True)
class Probe:
    has: set[str]  # of graph, taxonomy, text, image and actions
    profile: Profile | None  # none where the files are not here yet, and `has` is what their format promises


def probe(dataset: Dataset, root: Path) -> Probe:
    path, layout, source = root / dataset.path, find_format(dataset.format), parse_download(dataset.download)[0].source
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        if source == "generated" or (source == "ml-100k-kg" and not path.exists()):
            download(dataset.download, dataset.format, path := work / "download" / "files", work / "download")
        if not path.exists():
            if source == "local":
                notes.warning("%s", layout.missing(path))
            return Probe(set(layout.offers), None)
        ingest(path, dataset.format, ColumnSettings.parse("columns", dataset.columns), work / "tables")
        sessionize(work / "tables", dataset.sessionize, work / "sessions")
        write_split(work / "tables", work / "sessions", dataset.split, work / "split")
        split = Split.load(work / "split")
        actions = {"actions"} if len(split.rules.actions) > 1 else set()
        return Probe(contents_of(work / "split" / CONTENT) | actions, Profile.of(split.view("train")))
