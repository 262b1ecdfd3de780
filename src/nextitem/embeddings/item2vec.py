"""item2vec: word2vec with items as words, and with sequences, walks on the graph, or both as sentences."""

import numpy as np

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged, offsets_of
from nextitem.data.graph import Graph
from nextitem.data.skipgram import word2vec
from nextitem.data.split import View
from nextitem.embeddings.settings import Item2VecSettings, Node2VecSettings
from nextitem.embeddings.walks import walk


def item2vec(view: View, graph: Graph | None, settings: Item2VecSettings) -> tuple[np.ndarray, np.ndarray]:
    """The items that occur in a sentence, and their vectors."""
    sentences = Ragged(view.log.offsets, view.log.items)
    if graph and isinstance(settings, Node2VecSettings):
        walks = _walks(graph, settings)
        if not len(walks.values):
            notes.warning("No item has a triple, so %s learns nothing from the graph.", settings.method)
        if "order" in settings.signals:
            offsets = np.append(sentences.offsets, walks.offsets[1:] + len(sentences.values))
            walks = Ragged(offsets, np.append(sentences.values, walks.values))
        sentences = walks.take(np.random.default_rng(settings.seed).permutation(len(walks.offsets) - 1))
    if len(np.unique(sentences.values)) < 2:
        raise InputError(f"{settings.method} needs at least two different items to learn from.")
    hierarchical = settings.objective == "hierarchical"
    return word2vec(
        sentences,
        settings.epochs,
        vector_size=settings.dim,
        window=settings.window,
        sg=settings.architecture == "skip-gram",
        hs=hierarchical,
        negative=0 if hierarchical else settings.negatives,
        alpha=settings.learning_rate,
        sample=settings.subsample,
        seed=settings.seed,
    )


def _walks(graph: Graph, settings: Node2VecSettings) -> Ragged:
    """Only the items of each walk."""
    neighbours = graph.neighbours()
    starts = np.flatnonzero(np.diff(neighbours.offsets[: graph.items + 1])).repeat(settings.walks)
    walks = walk(neighbours, starts, settings.length, settings.p, settings.q, settings.seed)
    return Ragged(offsets_of((walks < graph.items).sum(1)), walks[walks < graph.items])
