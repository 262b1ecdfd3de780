"""Item-KNN: the items most similar to the last one, by cosine over sequences."""

import numpy as np

from nextitem.core.arrays import Ragged
from nextitem.core.queries import Queries
from nextitem.models.parts.base import Range
from nextitem.models.parts.item_neighbours import ItemNeighbours


class ItemKNN(ItemNeighbours):
    citation = "Sarwar et al., Item-based Collaborative Filtering Recommendation Algorithms, WWW 2001"
    search_space = {"neighbours": Range(20, 500, log=True), "shrinkage": Range(0, 100)}

    def weigh(self, queries: Queries) -> tuple[Ragged, np.ndarray]:
        return queries.recent(1)[0], np.ones(len(queries))
