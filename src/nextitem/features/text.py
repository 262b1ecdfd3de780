"""The text stage."""

from pathlib import Path

import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import unknown
from nextitem.base.settings import Settings, Values, merge
from nextitem.base.storage import staged_folder, write_arrays
from nextitem.data.feature import ITEM_VECTORS, WORDS, Feature
from nextitem.data.vectors import write_vectors
from nextitem.features.catalogue import read_column
from nextitem.features.sif import SifSettings, encode_sif
from nextitem.features.words import split_words


def parse_text(block: str, values: Values | None) -> Settings:
    method = merge(block, values).get("method", "sif")
    if method == "sif":
        return SifSettings.parse(block, values)
    if method != "sentence-transformers":
        raise unknown(f"{block}.method", method, ["sif", "sentence-transformers"])
    from nextitem.features.sentences import SentenceSettings  # imports torch

    return SentenceSettings.parse(block, values)


def encode_text(tables: Path, settings: Settings, out: Path) -> None:
    catalogue = read_column(tables, "text")
    items = catalogue.filter(pl.col("text").is_not_null())
    if isinstance(settings, SifSettings):
        rows, vectors = encode_sif(items["text"], settings)
        items = items[rows]
    else:
        from nextitem.features.sentences import SentenceSettings, encode_sentences, load_encoder

        assert isinstance(settings, SentenceSettings)
        vectors = encode_sentences(items["text"], load_encoder(settings), settings)
    with staged_folder(out) as draft:
        write_vectors(draft / ITEM_VECTORS, items["item"].to_list(), vectors)
        write_arrays(draft / WORDS, vars(split_words(items["text"])[0]))
        Feature(draft, "text", ["text"], []).save()
    notes.info("Text: vectors for %s of %s items.", f"{len(items):,}", f"{len(catalogue):,}")
