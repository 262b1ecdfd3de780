"""LINE on the taxonomy's tree: Tang et al., Large-scale Information Network Embedding, WWW 2015."""

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import unit_rows
from nextitem.embeddings.settings import LineSettings


def line(paths: np.ndarray, settings: LineSettings) -> np.ndarray:
    """A vector for each category that `paths` numbers: its first-order half, and its second-order half."""
    root = paths.max() + 1  # joins the top level
    parents = np.column_stack([np.full(len(paths), root), paths[:, :-1]])
    edges = np.unique(np.column_stack([parents[paths >= 0], paths[paths >= 0]]), axis=0)
    edges = np.concatenate([edges, edges[:, ::-1]])
    noise = np.bincount(edges[:, 0]) ** 0.75
    random = np.random.default_rng(settings.seed)
    first, second = ((random.random((2, root + 1, settings.dim // 2)) - 0.5) / settings.dim).astype(np.float32)
    contexts = np.zeros_like(second)
    for epoch in range(settings.epochs):
        rate = settings.learning_rate * (1 - epoch / settings.epochs)
        drawn = random.choice(root + 1, (len(edges), settings.negatives), p=noise / noise.sum())
        rows = np.column_stack([random.permutation(edges), drawn])
        _descend(first, first, rows, rate)
        _descend(second, contexts, rows, rate)
    return np.hstack([unit_rows(first), unit_rows(second)])[:root] / np.float32(2**0.5)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend(vectors: np.ndarray, contexts: np.ndarray, rows: np.ndarray, rate: float) -> None:
    """Each row is a node, a neighbour, and then negatives."""
    change = np.empty(vectors.shape[1], np.float32)
    for row in rows:
        vector = vectors[row[0]]
        change[:] = 0
        for place in range(1, len(row)):
            if place > 1 and row[place] in (row[0], row[1]):
                continue
            context, product = contexts[row[place]], 0.0
            for column in range(len(vector)):
                product += vector[column] * context[column]
            step = rate * ((place == 1) - 1 / (1 + np.exp(-product)))
            for column in range(len(vector)):
                change[column] += step * context[column]
                context[column] += step * vector[column]
        vector += change
