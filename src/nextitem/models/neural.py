"""The base of the models that the trainer fits by gradient descent."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from nextitem.base.hardware import repeatable
from nextitem.base.settings import Settings
from nextitem.base.storage import Arrays
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import Model
from nextitem.models.inputs import Inputs, Sizes
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable

Match = Callable[[Tensor, Tensor], Tensor]  # queries [..., C, d] and items [..., n, d] -> scores [..., C, n]
Schedule = Literal["alternating", "joint", "pretrained"]
Length = Annotated[int, Field(ge=1, le=512)]  # attention over a window takes memory with its square

# Pairs of a query and an item. A CPU wants them in cache; a GPU wants few blocks, since the host waits for each.
_MATCHED_AT_ONCE = {"cpu": 2**17, "cuda": 2**21}


class SideTask(NamedTuple):
    """A second loss: in steps of its own between the others, added to theirs, or for some steps before them."""

    loss: Callable[[np.random.Generator], Tensor]
    schedule: Schedule
    pretraining_steps: int


class NeuralConfig(Settings):
    dim: PositiveInt = 100
    max_length: Length = 32  # a case reads at most this many of its latest events


class NeuralModel(Model, nn.Module):
    """An item's score is the inner product of `encode` and `item_vectors`, unless the model has a `match`."""

    config: NeuralConfig
    takes_content = True
    match: Match | None = None
    scaffold: nn.Module | None  # layers that only training needs; `state` then holds their results

    def __init__(self, config: Settings, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self._catalogue: Tensor | None = None
        self.scaffold = None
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
            table.attach(inputs)

    def lessons(self, view: View) -> tuple[Queries, int]:
        """The training cases, and how many in a row may share a window."""
        return view.cases, self.config.max_length

    def vectors(self, batch: Batch, items: np.ndarray) -> tuple[Tensor, Tensor]:
        """The queries and the items of a training step, for models that make both in one pass."""
        candidates = self.item_vectors(batch.tensor(items))
        return self.encode(batch), candidates

    @property
    def side_task(self) -> SideTask | None:
        return None

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    def train(self, mode: bool = True) -> Self:
        self._catalogue = None
        return super().train(mode)

    @torch.no_grad()
    def score(self, queries: Queries, out: np.ndarray) -> None:
        device, scores = self.device, torch.from_numpy(out)
        with repeatable(device):
            if self._catalogue is None:
                self._catalogue = self.item_vectors(torch.arange(self.sizes.items, device=device))
            encoded = self.encode(Batch.latest(queries, self.config.max_length, device))
        if self.match:
            size = max(1, _MATCHED_AT_ONCE[device.type] // len(encoded))
            for items, rows in zip(self._catalogue.split(size), scores.split(size), strict=True):
                rows.copy_(self.match(encoded, items).T)
        elif device.type == "cpu":
            torch.mm(self._catalogue, encoded.T, out=scores)
        else:
            scores.copy_(self._catalogue @ encoded.T)

    @torch.no_grad()
    def state(self) -> Arrays:
        """In eval mode. Each item table is given with its content added in."""
        state = {key: value for key, value in self.state_dict().items() if not key.startswith("scaffold.")}
        for name, table in self._item_tables().items():
            if table.content is not None and not name.startswith("scaffold."):
                state = {key: value for key, value in state.items() if not key.startswith(f"{name}.")}
                state[f"{name}.weight"] = table(torch.arange(self.sizes.items, device=self.device))
        return super().state() | {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}

    def restore(self, state: Arrays) -> None:
        self.scaffold = None
        for table in self._item_tables().values():
            table.content = None
        super().restore(state)
        self.load_state_dict({name: torch.from_numpy(state[name]) for name in state.keys() - self.stored})
        self.eval()

    def _item_tables(self) -> dict[str, ItemTable]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, ItemTable)}
