"""What gensim makes of our numbers."""

import numpy as np
import pytest
from gensim.models import Word2Vec

from nextitem.data.arrays import Ragged
from nextitem.data.skipgram import word2vec

HIERARCHICAL = {"hs": 1, "negative": 0}


def sentences_of(numbers):
    """The later a number stands, the more frequent it is, so that gensim's order is not ours."""
    weights = np.arange(1, len(numbers) + 1)
    return np.random.default_rng(0).choice(numbers, (200, 10), p=weights / weights.sum()).tolist()


@pytest.fixture
def untrained(monkeypatch):
    """Gives gensim's model as it is when training starts. With a broken tree, training would never end."""

    def untrained(sentences, **settings):
        models = []
        monkeypatch.setattr(Word2Vec, "train", lambda model, *_, **__: models.append(model))
        word2vec(Ragged.of(sentences), 1, vector_size=4, **settings)
        return models[0]

    return untrained


def test_negatives_are_drawn_by_each_words_own_count(untrained):
    sentences = sentences_of(np.arange(20))
    model = untrained(sentences, negative=5)
    weights = np.bincount(np.ravel(sentences))[[int(word) for word in model.wv.index_to_key]] ** 0.75
    chances = np.diff(model.cum_table, prepend=0) / model.cum_table[-1]
    np.testing.assert_allclose(chances, weights / weights.sum(), atol=1e-6)


def test_every_word_has_its_own_place_in_the_tree_when_the_numbers_have_gaps(untrained):
    words = untrained(sentences_of(np.arange(0, 60, 3)), **HIERARCHICAL).wv
    codes = [tuple(np.atleast_1d(code)) for code in words.expandos["code"]]
    assert len(set(codes)) == len(words)
    assert sum(0.5 ** len(code) for code in codes) == 1  # the leaves of a full binary tree


@pytest.mark.parametrize("objective", [{"negative": 5}, HIERARCHICAL])
def test_the_vectors_are_those_of_gensim_on_plain_text(objective):
    sentences = sentences_of(np.arange(20))
    numbers, vectors = word2vec(Ragged.of(sentences), 2, vector_size=4, **objective)
    text = [[f"word{number}" for number in sentence] for sentence in sentences]
    plain = Word2Vec(vector_size=4, min_count=1, workers=1, **objective)
    plain.build_vocab([[f"word{number}" for number in np.sort(np.ravel(sentences))]])
    plain.train(text, total_words=np.size(sentences), epochs=2)
    np.testing.assert_array_equal(vectors, plain.wv[[f"word{number}" for number in numbers]])
