import logging

import numpy as np
import polars as pl
import pytest
from helpers import Ingested

from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged
from nextitem.features.sentences import SentenceSettings, encode_sentences, load_encoder
from nextitem.features.sif import SifSettings, encode_sif, sif
from nextitem.features.text import encode_text, parse_text
from nextitem.features.words import split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t STOP, café-au-lait no. 5!", "don't stop café au lait no 5"),
        ("\uff2c\uff2f\uff36\uff25", "love"),
        ("只要我長大", "只要 我 长大"),
        ("ONLY TIME (唯有时光)feat.老鷹", "only time 唯有 时光 feat 老鹰"),
        ("हिन्दी गाना", "हिन्दी गाना"),
        ("?!", ""),
    ],
)
def test_words(text, words):
    sentences, vocabulary = split_words(pl.Series([text, "end"]))
    assert [vocabulary[word] for word in sentences.values] == [*words.split(), "end"]
    assert np.diff(sentences.offsets).tolist() == [len(words.split()), 1]


def test_sif_follows_its_equations():
    sentences, vectors = [[0, 1, 1], [2], [3, 0, 4, 1], [4, 2]], np.random.default_rng(0).normal(size=(5, 3))
    shares = np.bincount(np.concatenate(sentences)) / 10
    means = np.array([np.mean([0.1 / (0.1 + shares[w]) * vectors[w] for w in words], axis=0) for words in sentences])
    first = np.linalg.svd(means)[2][0]
    np.testing.assert_allclose(
        sif(Ragged.of(sentences), vectors, 0.1), means - np.outer(means @ first, first), atol=1e-6
    )


def test_an_item_without_a_usable_word_gets_no_vector(tmp_path):
    (tmp_path / "events.csv").write_text("session,item,position\n1,007,0\n1,b,1\n")
    (tmp_path / "items.csv").write_text("item,title\n007,red mug\n7,red lamp\nb,\nc,???\nd,blue mug\n")
    Ingested(tmp_path, tmp_path / "tables")
    encode_text(tmp_path / "tables", parse_text("text", {"dim": 4}), tmp_path / "out")
    assert pl.read_parquet(tmp_path / "out" / "items.parquet")["item"].to_list() == ["007", "7", "d"]


@pytest.mark.parametrize("texts", [["?!", "..."], ["red mug", "blue lamp"]])
def test_text_without_common_words_is_refused(texts):
    with pytest.raises(InputError, match="Fewer than two words"):
        encode_sif(pl.Series(texts), SifSettings())


@pytest.mark.slow
def test_sentence_vectors_match_the_librarys_and_only_new_texts_are_encoded(tmp_path, caplog):
    caplog.set_level(logging.INFO, "nextitem")
    settings = SentenceSettings(model="sentence-transformers/all-MiniLM-L6-v2", cache=tmp_path, precision="float32")
    texts, encoder = (
        ["a red mug", "a long story " * 200, "a red mug", *(f"lamp {n} " * n for n in range(1, 30))],
        load_encoder(settings),
    )
    encode_sentences(pl.Series(texts[:2]), encoder, settings)
    np.testing.assert_allclose(encode_sentences(pl.Series(texts), encoder, settings), encoder.encode(texts), atol=1e-5)
    assert "Encoding 29 new texts; 2 were cached" in caplog.text


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Could not load the text model .*nowhere.*text\.model"):
        load_encoder(SentenceSettings(model=str(tmp_path / "nowhere")))
