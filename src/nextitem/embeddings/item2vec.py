"""item2vec: word2vec with sequences as sentences and items as words."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
from gensim.models import Word2Vec
from gensim.models.word2vec import MAX_WORDS_IN_BATCH
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from nextitem.core.log import Log
from nextitem.core.settings import Settings
from nextitem.core.split import View


class Item2VecSettings(Settings):
    method: Literal["item2vec"] = "item2vec"
    dim: PositiveInt = 100
    window: PositiveInt = 5
    epochs: PositiveInt = 10
    architecture: Literal["skip-gram", "cbow"] = "skip-gram"
    objective: Literal["hierarchical", "negative"] = "hierarchical"
    negatives: PositiveInt = 5
    subsample: NonNegativeFloat = 0
    learning_rate: PositiveFloat = 0.025
    seed: int = 0


class _Sentences:
    def __init__(self, log: Log) -> None:
        self._log = log

    def __iter__(self) -> Iterator[list[int]]:
        items = self._log.items
        for start, end in pairwise(self._log.offsets.tolist()):
            for first in range(start, end, MAX_WORDS_IN_BATCH):  # gensim would drop the rest of a longer sentence
                yield items[first : min(end, first + MAX_WORDS_IN_BATCH)].tolist()


def item2vec(view: View, settings: Item2VecSettings) -> np.ndarray:
    """[items, dim]"""
    hierarchical = settings.objective == "hierarchical"
    model = Word2Vec(
        vector_size=settings.dim,
        window=settings.window,
        sg=settings.architecture == "skip-gram",
        hs=hierarchical,
        negative=0 if hierarchical else settings.negatives,
        alpha=settings.learning_rate,
        sample=settings.subsample,
        min_count=1,
        seed=settings.seed,
        workers=1,  # more would make the result differ from run to run
    )
    model.build_vocab_from_freq(dict(enumerate(view.popularity.tolist())))
    model.train(_Sentences(view.log), total_words=len(view.log), epochs=settings.epochs)
    return model.wv.vectors[[model.wv.key_to_index[item] for item in range(view.items)]]
