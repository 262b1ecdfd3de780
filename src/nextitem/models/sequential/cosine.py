"""The base of the models that keep one table of unit-length items, and score by a scaled cosine."""

from abc import abstractmethod
from typing import Any

from pydantic import PositiveFloat
from torch import Tensor

from nextitem.base.settings import Rate
from nextitem.models.base import Profile, Range
from nextitem.models.layers.basic import Dropout, unit
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.layers.repeats import RepeatConfig
from nextitem.models.neural import NeuralConfig, NeuralModel


class CosineConfig(NeuralConfig, RepeatConfig):
    """The settings of a `CosineModel`.

    Args:
        dim: The size of the item vectors.
        max_length: A case reads at most this many of its latest events.
        dropout: The rate of dropout on the history's item vectors.
        scale: The logit is the cosine times this.
        repeat_bonus: What is added to the scores of the last item and of earlier ones; `auto` lets validation choose.
    """

    dropout: Rate = 0.15
    scale: PositiveFloat = 15


class CosineModel(NeuralModel):
    """A neural model that needs only `intent`. It supplies the item table, takes content and scores by cosine.

    Args:
        config: The model's settings, a `CosineConfig`.
        sizes: The numbers of `items`, `actions` and `users` that it knows.
    """

    config: CosineConfig
    search_space = {"dim": [64, 96, 128, 256], "dropout": Range(0, 0.5), "scale": Range(8, 20)}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        """Return the defaults for data like this.

        Args:
            profile: The size and shape of the training events.
        """
        train = {"epochs": profile.epochs(6), "learning_rate": 0.008} | profile.long_schedule(18)
        return {"train": train} | ({"dim": 64, "dropout": 0.1} if profile.long_histories else {})

    def build(self) -> None:
        """Create the item table and its dropout. An override must call this."""
        self.items = ItemTable(self.sizes.items, self.config.dim)
        self.dropout = Dropout(self.config.dropout)

    @abstractmethod
    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        """Return a vector for each case, [C, d]. It may depend on its window's tokens up to its own, and no other.

        Args:
            history: Each token's item vector, [T, d].
            batch: The windows and cases to which the tokens belong.
        """

    def item_vectors(self, items: Tensor) -> Tensor:
        """Return the vectors of some items at length 1, [n, d].

        Args:
            items: Their numbers, [n].
        """
        return unit(self.items(items))

    def encode(self, batch: Batch) -> Tensor:
        """Return each case's intent at length `scale`, [C, d].

        Args:
            batch: The histories of C cases.
        """
        return unit(self.intent(self.dropout(self.item_vectors(batch.items)), batch)) * self.config.scale
