"""Item-KNN: the items most similar to the last one, by cosine over sequences. For top-N, to all of the user's."""

from typing import Any

from nextitem.models.base import Profile, Range
from nextitem.models.counting.item_neighbours import ItemNeighbours


class ItemKNN(ItemNeighbours):
    name = "item-knn"
    citation = "Sarwar et al., Item-based Collaborative Filtering Recommendation Algorithms, WWW 2001"
    search_space = {"neighbours": Range(20, 500, log=True), "shrinkage": Range(0, 100)}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"max_length": 1000, "reach": 1000, "neighbours": 15} if profile.top_n else super().defaults(profile)
