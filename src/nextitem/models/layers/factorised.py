"""The base of the matrix factorisation models."""

from typing import Any

from torch import Tensor

from nextitem.models.base import Profile
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.grid import Grid
from nextitem.models.neural import NeuralModel


class Factorised(NeuralModel):
    search_space = {"dim": [32, 64, 100, 200]}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"loss": "bpr", "negatives": 128, "epochs": profile.epochs(8), "item_learning_rate": 0.1}}


def recent_mean(tokens: Tensor, batch: Batch, span: int) -> Tensor:
    """[T, d] -> [C, d]: the mean of each case's last `span` tokens."""
    grid = Grid(batch)
    weights = (grid.visible & (grid.distance < span)).to(tokens.dtype)
    return batch.at_cases(grid.unpack(weights / weights.sum(-1, keepdim=True) @ grid.pack(tokens)))
