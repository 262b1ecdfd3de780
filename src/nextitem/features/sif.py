"""Smooth inverse frequency: Arora et al., A Simple but Tough-to-Beat Baseline for Sentence Embeddings, ICLR 2017."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from nextitem.base.errors import InputError
from nextitem.base.settings import Settings
from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.skipgram import word2vec
from nextitem.features.words import split_words

_WORDS_TO_READ = 2_000_000
_TEXTS_TO_JUDGE = 10_000
_MIN_COUNT = 2


class SifSettings(Settings):
    method: Literal["sif"] = "sif"
    dim: int = Field(300, ge=2)
    a: PositiveFloat = 0.001
    window: PositiveInt = 5
    min_count: PositiveInt = _MIN_COUNT
    epochs: PositiveInt | None = None  # by default more for less text, from 3 to 50
    seed: int = Field(0, ge=0, lt=2**32)


def suits_sif(texts: pl.Series) -> bool:
    """Whether enough words recur for the default settings."""
    counts = np.bincount(split_words(texts.head(_TEXTS_TO_JUDGE))[0].values)
    return bool(np.count_nonzero(counts >= _MIN_COUNT) >= 2)


def encode_sif(texts: pl.Series, settings: SifSettings) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the texts that have a usable word, and their vectors."""
    sentences, _ = split_words(texts)
    frequent = np.bincount(sentences.values)[sentences.values] >= settings.min_count
    sentences = Ragged(offsets_of(frequent)[sentences.offsets], sentences.values[frequent])
    if len(np.unique(sentences.values)) < 2:
        raise InputError(
            f"Fewer than two words occur {settings.min_count} times in the items' text. "
            "Use text.method sentence-transformers, or lower text.min_count."
        )
    epochs = settings.epochs or min(50, max(3, _WORDS_TO_READ // len(sentences.values)))
    words, vectors = word2vec(sentences, epochs, vector_size=settings.dim, window=settings.window, seed=settings.seed)
    rows = np.flatnonzero(np.diff(sentences.offsets))
    sentences = sentences.take(rows)
    return rows, sif(Ragged(sentences.offsets, np.searchsorted(words, sentences.values)), vectors, settings.a)


def sif(sentences: Ragged, word_vectors: np.ndarray, a: float) -> np.ndarray:
    """The mean of a / (a + p(word)) * vector, less its projection on the first singular vector. None may be empty."""
    lengths = np.diff(sentences.offsets)
    weights = a / (a + np.bincount(sentences.values) / len(sentences.values))
    entries = (weights[sentences.values] / lengths.repeat(lengths)).astype(np.float32)
    means = sparse.csr_array((entries, sentences.values, sentences.offsets)) @ word_vectors
    common = np.linalg.eigh((means.T @ means).astype(np.float64))[1][:, -1].astype(np.float32)
    means -= np.outer(means @ common, common)
    return means
