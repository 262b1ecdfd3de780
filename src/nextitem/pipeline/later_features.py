"""A saved model's features, for a catalogue that has grown. Items whose content is unchanged keep their vectors."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from nextitem.base.settings import Settings, Values
from nextitem.base.storage import write_arrays
from nextitem.data.archive import FEATURES, TABLES
from nextitem.data.feature import ITEM_VECTORS, WORDS
from nextitem.data.split import Split
from nextitem.data.vectors import read_names, read_vectors, write_vectors
from nextitem.features.sif import SifSettings
from nextitem.features.words import split_words
from nextitem.knowledge.build import build_graph
from nextitem.models.likeness import nearest, tf_idf
from nextitem.pipeline.runner import STAGES
from nextitem.prepare.more_tables import Added


def later_features(
    entries: Values, archive: Path, scratch: Path, split: Split, added: Added, files: Path
) -> dict[str, Path]:
    """The folder of each feature. Text and pictures are extended within the archive, and a graph is built again.

    Args:
        entries: The `kind` and the `settings` of each feature.
        archive: The model's archive, unpacked, whose tables have the newer files already.
        scratch: A folder for what is not kept.
        split: All events.
        added: What the newer files have added.
        files: Where those lie. The paths of pictures start there.
    """
    folders = {}
    for name, entry in entries.items():
        stage = STAGES[entry["kind"]]
        settings = stage.parse(stage.name, entry["settings"])
        if stage.column:
            folders[name] = archive / FEATURES / name
            if len(changed := added.with_new(stage.column)):
                _extend(folders[name], settings, added, changed, files)
        else:
            folders[name] = scratch / FEATURES / name
            split.save(scratch / "split")
            build_graph(archive / TABLES, scratch / "split", settings, folders[name])
    return folders


def _extend(feature: Path, settings: Settings, added: Added, changed: pl.Series, files: Path) -> None:
    names = pl.Series("item", read_names(feature / ITEM_VECTORS))
    vectors = read_vectors(feature / ITEM_VECTORS)[0]
    wanted = added.items.filter(pl.col("item").is_in(changed.implode()))
    if isinstance(settings, SifSettings):
        found, placed = _by_words(_texts(added.saved_items, names), vectors, wanted)
    else:
        found, placed = _encoded(wanted, settings, files)
    is_kept = ~names.is_in(found.implode())  # an item keeps its old vector if it gets no new one
    names = pl.concat([names.filter(is_kept), found])
    write_vectors(feature / ITEM_VECTORS, names.to_list(), np.concatenate([vectors[is_kept], placed]))
    if (feature / WORDS).exists():
        write_arrays(feature / WORDS, vars(split_words(_texts(added.items, names))[0]))


def _texts(items: pl.DataFrame, names: pl.Series) -> pl.Series:
    return names.to_frame().join(items, "item", "left", maintain_order="left")["text"].fill_null("")


def _by_words(texts: pl.Series, vectors: np.ndarray, wanted: pl.DataFrame) -> tuple[pl.Series, np.ndarray]:
    """SIF would have to learn its word vectors again, so a text takes the mean of those that share its rarer words."""
    words, _ = split_words(pl.concat([texts, wanted["text"]]))
    weights = nearest([tf_idf(words)], np.arange(len(wanted)) + len(texts), np.arange(len(texts)))
    is_placed = weights.sum(1) > 0
    return wanted["item"].filter(is_placed), (weights @ vectors)[is_placed]


def _encoded(wanted: pl.DataFrame, settings: Settings, files: Path) -> tuple[pl.Series, np.ndarray]:
    """A pretrained encoder gives what it would have given in the fit."""
    from nextitem.features.image import ImageSettings, encode_images  # imports torch
    from nextitem.features.text import encode_text

    with TemporaryDirectory(prefix="nextitem-") as scratch:
        out = Path(scratch, "feature")
        wanted.write_parquet(Path(scratch, "items.parquet"))
        if isinstance(settings, ImageSettings):
            encode_images(Path(scratch), files, settings, out)
        else:
            encode_text(Path(scratch), settings, out)
        return pl.Series("item", read_names(out / ITEM_VECTORS)), read_vectors(out / ITEM_VECTORS)[0]
