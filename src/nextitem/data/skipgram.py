"""gensim's word2vec on sentences of numbers, for items and for words alike."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nextitem.data.arrays import Ragged


class _Sentences:
    def __init__(self, sentences: Ragged, tokens: np.ndarray, longest: int) -> None:
        self._sentences = sentences
        self._tokens = tokens
        self._longest = longest

    def __iter__(self) -> Iterator[list[str]]:
        words = self._tokens[self._sentences.values]
        for start, end in pairwise(self._sentences.offsets.tolist()):
            for first in range(start, end, self._longest):  # gensim would drop the rest of a longer sentence
                yield words[first : min(end, first + self._longest)].tolist()


def word2vec(sentences: Ragged, epochs: int, **settings: Any) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that occur, ascending, and their vectors. One worker, since more would differ from run to run."""
    from gensim.models.word2vec import MAX_WORDS_IN_BATCH, Word2Vec  # takes a second, which checking settings need not

    counts = np.bincount(sentences.values)
    words = np.flatnonzero(counts)
    # gensim looks an integer up as a word first and as an index second, so it would confuse our numbers with its own.
    tokens = np.array([str(number) for number in range(len(counts))], dtype=object)
    model = Word2Vec(min_count=1, workers=1, **settings)
    model.build_vocab_from_freq(dict(zip(tokens[words], counts[words].tolist(), strict=True)))
    model.train(_Sentences(sentences, tokens, MAX_WORDS_IN_BATCH), total_words=len(sentences.values), epochs=epochs)
    return words, model.wv.vectors[[model.wv.key_to_index[token] for token in tokens[words]]]
