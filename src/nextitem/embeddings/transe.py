"""TransE: Bordes et al., NIPS 2013, with the loss -ln sigmoid(f(h, r, wrong tail) - f(h, r, t)), f = |h + r - t|^2."""

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import unit_rows
from nextitem.data.graph import Graph
from nextitem.embeddings.settings import TransESettings


def transe(graph: Graph, settings: TransESettings) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of the entities and of the relations."""
    random = np.random.default_rng(settings.seed)
    entities = unit_rows(random.standard_normal((len(graph.entities), settings.dim), np.float32)) / 10
    relations = np.zeros((len(graph.relations), settings.dim), np.float32)
    for epoch in range(settings.epochs):
        triples = graph.triples[random.permutation(len(graph.triples))]
        wrong = random.choice(triples[:, 2], len(triples))
        descend(entities, relations, triples, wrong, settings.learning_rate * (1 - epoch / settings.epochs))
    return entities, relations


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def descend(entities: np.ndarray, relations: np.ndarray, triples: np.ndarray, wrong: np.ndarray, rate: float) -> None:
    """A step for each triple. Entities stay in the unit ball, or the loss could fall by their growth alone."""
    for row in range(len(triples)):
        head, tail, other = entities[triples[row, 0]], entities[triples[row, 2]], entities[wrong[row]]
        relation, lead = relations[triples[row, 1]], np.float32(0)
        for column in range(len(head)):
            moved = head[column] + relation[column]
            lead += (moved - other[column]) ** 2 - (moved - tail[column]) ** 2
        step = np.float32(2 * rate / (1 + np.exp(lead)))
        for column in range(len(head)):
            moved, apart = head[column] + relation[column], tail[column] - other[column]
            tail[column] += step * (moved - tail[column])
            other[column] -= step * (moved - other[column])
            head[column] += step * apart
            relation[column] += step * apart
        for vector in head, tail, other:
            square = np.float32(0)
            for value in vector:
                square += value * value
            if square > 1:
                vector *= np.float32(square**-0.5)
