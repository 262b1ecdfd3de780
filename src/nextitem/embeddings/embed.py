"""The embed stage: item vectors for both views of a split."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nextitem.core.console import notes
from nextitem.core.errors import InputError
from nextitem.core.split import VIEWS, Split
from nextitem.core.storage import staged_folder
from nextitem.core.vectors import write_vectors
from nextitem.embeddings.item2vec import Item2VecSettings, item2vec


def embed(split_folder: Path, settings: Item2VecSettings, out: Path) -> None:
    split = Split.load(split_folder)
    views = [split.view(name) for name in VIEWS]
    if views[0].items < 2:
        raise InputError("item2vec needs at least two different items in the training events.")
    notes.info("item2vec: %d epochs over %s events", settings.epochs, f"{len(views[-1].log):,}")
    # Each view keeps to one thread to stay repeatable, but the two can run side by side.
    with staged_folder(out) as draft, ThreadPoolExecutor() as pool:
        for view, vectors in zip(views, pool.map(lambda view: item2vec(view, settings), views), strict=True):
            write_vectors(draft, view, vectors)
