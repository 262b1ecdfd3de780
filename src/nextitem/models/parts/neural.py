"""The base of the models that the trainer fits by gradient descent."""

from abc import abstractmethod
from typing import Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nextitem.core.queries import Queries
from nextitem.core.settings import Settings
from nextitem.core.storage import Arrays
from nextitem.models.parts.base import Model
from nextitem.models.parts.batch import Batch
from nextitem.models.parts.inputs import Inputs, Sizes
from nextitem.models.parts.item_table import ItemTable


class NeuralConfig(Settings):
    dim: PositiveInt = 100
    max_length: PositiveInt = 32  # a case reads at most this many of its latest events


class NeuralModel(Model, nn.Module):
    """An item's score is the inner product of `encode` and `item_vectors`."""

    config: NeuralConfig
    takes_content = True

    def __init__(self, config: Settings, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self._catalogue: Tensor | None = None
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Create the layers."""

    @abstractmethod
    def encode(self, batch: Batch) -> Tensor:
        """[C, d]. A case's vector may depend on the tokens of its window up to its own, and on no other."""

    @abstractmethod
    def item_vectors(self, items: Tensor) -> Tensor:
        """[n] -> [n, d]"""

    def learn(self, inputs: Inputs) -> None:
        for table in self._item_tables().values():
            table.weight.data[inputs.view.popularity == 0] = 0  # nothing will say where these belong but content
            table.attach(inputs)

    def auxiliary_loss(self, batch: Batch) -> Tensor | None:
        """A term that the trainer adds to the ranking loss."""
        return None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def train(self, mode: bool = True) -> Self:
        self._catalogue = None
        return super().train(mode)

    @torch.no_grad()
    def score(self, queries: Queries, out: np.ndarray) -> None:
        device = self.device
        if self._catalogue is None:
            self._catalogue = self.item_vectors(torch.arange(self.sizes.items, device=device))
        encoded = self.encode(Batch.latest(queries, self.config.max_length, device))
        if device.type == "cpu":
            torch.mm(self._catalogue, encoded.T, out=torch.from_numpy(out))
        else:
            torch.from_numpy(out).copy_(self._catalogue @ encoded.T)

    @torch.no_grad()
    def state(self) -> Arrays:
        """In eval mode. Each item table is given with its content added in."""
        state = self.state_dict()
        for name, table in self._item_tables().items():
            if table.content is not None:
                state = {key: value for key, value in state.items() if not key.startswith(f"{name}.")}
                state[f"{name}.weight"] = table(torch.arange(self.sizes.items, device=self.device))
        return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}

    def restore(self, state: Arrays) -> None:
        for table in self._item_tables().values():
            table.content = None
        self.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
        self.eval()

    def _item_tables(self) -> dict[str, ItemTable]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, ItemTable)}
