"""Look at a dataset, to see which features and defaults suit it."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nextitem.base.console import notes
from nextitem.data.split import CONTENT, Split
from nextitem.datasets.download import parse_download
from nextitem.datasets.formats import find_format
from nextitem.features.catalogue import has_column, read_column
from nextitem.features.sif import suits_sif
from nextitem.knowledge.build import has_graph
from nextitem.knowledge.vectors import has_vectors
from nextitem.models.base import Profile
from nextitem.pipeline.params import Dataset, Folders, Params
from nextitem.pipeline.runner import run_stage, stages_of

FEW_WORDS = "few words"  # the text, such as a code for each item, is too poor to be used unasked


@dataclass(frozen=True)
class Probe:
    has: set[str]  # of graph, taxonomy, text, image, vectors, actions and FEW_WORDS
    profile: Profile | None  # none where the files are not here yet, and `has` is what their format promises

    @classmethod
    def of(cls, split_folder: Path) -> "Probe":
        split = Split.load(split_folder)
        content = split_folder / CONTENT
        found = {column: has_column(content, column) for column in ("text", "image", "taxonomy")}
        found |= {"graph": has_graph(content), "vectors": has_vectors(content), "actions": len(split.rules.actions) > 1}
        found[FEW_WORDS] = found["text"] and not suits_sif(read_column(content, "text")["text"].drop_nulls())
        return cls({name for name in found if found[name]}, Profile.of(split.view("train")))


def probe(dataset: Dataset, root: Path) -> Probe:
    """Run the dataset's stages in a scratch folder. Only files that are small or generated are fetched for that."""
    path = root / dataset.path
    source = parse_download(dataset.download, dataset.format)[0].source
    fetches = source == "generated" or (source == "ml-100k-kg" and not path.exists())
    if not (fetches or path.exists()):
        layout = find_format(dataset.format)
        if source == "local":
            notes.warning("%s", layout.missing(path))
        return Probe(set(layout.offers), None)
    with TemporaryDirectory() as scratch:
        folders = Folders(Path(scratch))
        data = folders.data("probed")
        entry = dataset.model_dump() | {"path": str(data / "download" / "files" if fetches else path)}
        params = Params({"datasets": {"probed": entry}}, folders)
        for stage in stages_of("datasets"):
            if fetches or stage.name != "download":
                run_stage(params, stage, "probed")
        return Probe.of(data / "split")
