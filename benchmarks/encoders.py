"""The picture and text encoders, beside the plain use of their libraries. Loading a model is timed on neither side."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl
import torch
from gensim.models import Word2Vec
from gensim.utils import tokenize
from PIL import Image
from torchvision.models import ResNet50_Weights

from benchmarks.measure import THREADS, header, ours, row
from nextitem.base.hardware import choose_dtype
from nextitem.data.arrays import unit_rows
from nextitem.features.cache import open_cache
from nextitem.features.extraction import encode_places
from nextitem.features.image import ImageSettings
from nextitem.features.resnet import ResNet, load_resnet
from nextitem.features.sentences import SentenceSettings, encode_sentences, load_encoder
from nextitem.features.sif import SifSettings, encode_sif

CPU, EPOCHS = torch.device("cpu"), 5


def compare(path: Path, format_name: str, text_model: str, sample: int, work: Path) -> None:
    torch.set_num_threads(int(THREADS))
    ours("prepare", path.absolute(), format_name, work)
    items = pl.read_parquet(work / "tables" / "items.parquet")
    pictures, texts = items["image"].drop_nulls().head(sample).to_list(), items["text"].drop_nulls()
    header(f"On {path.name}", "nextitem", "Plain use", "Ratio", "Lowest cosine between them")
    if pictures:
        _pictures(pictures, path, work)
    if len(texts):
        settings = SentenceSettings(model=text_model, cache=work, device="cpu")
        mine, plain = (load_encoder(settings.model_copy(update={"precision": way})) for way in ("auto", "float32"))
        some = texts.head(sample)
        plain.encode(some.head(8).to_list())
        _race(
            f"{text_model}, {len(some):,} texts",
            lambda: encode_sentences(some, mine, settings),
            lambda: plain.encode(some.to_list()),
        )
        _race(
            f"word2vec and SIF, {len(texts):,} texts",
            lambda: encode_sif(texts, SifSettings(epochs=EPOCHS))[1],
            lambda: _plain_sif(texts.to_list()),
            same=False,
        )


def _pictures(places: list[str], folder: Path, work: Path) -> None:
    settings = ImageSettings(cache=work)
    encoder, model = ResNet(settings.weights, CPU, choose_dtype(settings, CPU)), load_resnet(settings.weights)
    transform = ResNet50_Weights.IMAGENET1K_V1.transforms()

    def plain() -> np.ndarray:
        batches = (places[first : first + 32] for first in range(0, len(places), 32))
        pixels = (
            torch.stack([transform(Image.open(folder / name).convert("RGB")) for name in names]) for names in batches
        )
        with torch.inference_mode():
            return torch.cat([model(batch) for batch in pixels]).numpy()

    def mine() -> np.ndarray:
        with open_cache(work, encoder, "benchmark") as cache:
            vectors = encode_places(places, folder, encoder, cache, settings)
        return np.array([vectors[place] for place in places])

    _race(f"ResNet-50 in {str(encoder.dtype).removeprefix('torch.')}, {len(places):,} files", mine, plain)


def _plain_sif(texts: list[str]) -> np.ndarray:
    sentences = [list(tokenize(text, lower=True)) for text in texts]
    vectors = Word2Vec(sentences, vector_size=300, min_count=2, epochs=EPOCHS, workers=int(THREADS)).wv
    counts = Counter(word for words in sentences for word in words)
    total, kept = counts.total(), ([word for word in words if word in vectors] for words in sentences)
    means = np.array(
        [np.mean([1e-3 / (1e-3 + counts[w] / total) * vectors[w] for w in words], 0) for words in kept if words]
    )
    first = np.linalg.svd(means, full_matrices=False)[2][0]
    return means - np.outer(means @ first, first)


def _race(name: str, mine: Callable[[], np.ndarray], plain: Callable[[], np.ndarray], same: bool = True) -> None:
    seconds, vectors = [], []
    for encode in mine, plain:
        started = perf_counter()
        vectors.append(unit_rows(encode()))
        seconds.append(perf_counter() - started)
    cosine = f"{(vectors[0] * vectors[1]).sum(1).min():.5f}" if same else ""
    row(name, *(f"{value:.1f} s" for value in seconds), f"{seconds[1] / seconds[0]:.1f}", cosine)
