"""The base of the matrix factorisation models."""

from typing import Any

from nextitem.models.base import Profile
from nextitem.models.neural import NeuralModel


class Factorised(NeuralModel):
    search_space = {"dim": [32, 64, 100, 200]}
    has_only_tables = True

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"loss": "bpr", "negatives": 128, "epochs": profile.epochs(8), "item_learning_rate": 0.1}}
