"""The base of the models that the trainer fits by gradient descent."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from nextitem.base.hardware import repeatable
from nextitem.base.settings import Settings
from nextitem.base.storage import Arrays
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import HistoryConfig, Model
from nextitem.models.inputs import Inputs, Sizes
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.layers.narrow_product import NARROW_WIDTHS, narrow_product
from nextitem.models.layers.repeats import RepeatConfig, add_repeat_bonus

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


class NeuralConfig(HistoryConfig):
    """The settings that every neural model has.

    Args:
        dim: The size of the item and query vectors.
        max_length: A case reads at most this many of its latest events.
    """

    dim: PositiveInt = 100
    max_length: Length = 32


class NeuralModel(Model, nn.Module):
    """The base of a model that learns by gradient descent. A subclass implements `build`, `encode` and `item_vectors`.

    An item's score is the inner product of the last two, unless the model has a method `match(queries, items)`.

    Args:
        config: The model's settings, a `NeuralConfig`.
        sizes: The numbers of `items`, `actions` and `users` that it knows.
    """

    config: NeuralConfig
    takes_content = True
    match: Match | None = None
    side_task: SideTask | None = None  # a second loss, which `learn` may set

    def __init__(self, config: Settings, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self._catalogue: Tensor | None = None
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Create the layers."""

    @abstractmethod
    def encode(self, batch: Batch) -> Tensor:
        """Return a vector for each case, [C, d]. It may depend on its window's tokens up to its own, and no other.

        Args:
            batch: The histories of C cases.
        """

    @abstractmethod
    def item_vectors(self, items: Tensor) -> Tensor:
        """Return the vectors of some items, [n, d].

        Args:
            items: Their numbers, [n].
        """

    def learn(self, inputs: Inputs) -> None:
        """Give each `ItemTable` the items' content, before the first step. An override must call this.

        Args:
            inputs: The training events and the items' features.
        """
        for table in self._item_tables().values():
            table.attach(inputs)

    def examples(self, view: View) -> tuple[Queries, int]:
        """Return the training cases, and how many in a row may share a window.

        Args:
            view: The training events.
        """
        return view.cases, self.config.max_length

    def vectors(self, batch: Batch, items: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the queries' and the items' vectors for a training step. Override it to make both in one pass.

        Args:
            batch: The step's cases.
            items: The numbers of their targets, and then of the negatives.
        """
        candidates = self.item_vectors(batch.tensor(items))
        return self.encode(batch), candidates

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(chain(self.parameters(), self.buffers())).device

    def train(self, mode: bool = True) -> Self:
        """Switch mode as torch does, and forget the cached item vectors.

        Args:
            mode: True for training, and false for scoring.
        """
        self._catalogue = None
        return super().train(mode)

    @torch.no_grad()
    def score(self, queries: Queries, out: np.ndarray) -> None:
        """Score every item for each query, and add the repeat bonus if the settings have one.

        Args:
            queries: The histories, of which none is empty.
            out: The array to fill, float32 [items, queries].
        """
        device, scores = self.device, torch.from_numpy(out)
        with repeatable(device):
            if self._catalogue is None:
                self._catalogue = self.item_vectors(torch.arange(self.sizes.items, device=device))
            encoded = self.encode(Batch.latest(queries, self.config.max_length, device))
        if self.match:
            size = max(1, _MATCHED_AT_ONCE[device.type] // len(encoded))
            for items, rows in zip(self._catalogue.split(size), scores.split(size), strict=True):
                rows.copy_(self.match(encoded, items).T)
        elif device.type == "cpu" and len(encoded) in NARROW_WIDTHS and torch.get_num_threads() == 1:
            narrow_product(*(part.detach().contiguous().numpy() for part in (self._catalogue, encoded)), out)
        elif device.type == "cpu":
            torch.mm(self._catalogue, encoded.T, out=scores)
        else:
            scores.copy_(self._catalogue @ encoded.T)
        if isinstance(self.config, RepeatConfig):
            add_repeat_bonus(self.config, queries, out)

    @torch.no_grad()
    def state(self) -> Arrays:
        """Return the arrays to save, with each item table's content added in. The model must be in eval mode."""
        state = {key: value for key, value in self.state_dict().items() if not key.startswith("training_network.")}
        for name, table in self._item_tables().items():
            if table.content is not None and not name.startswith("training_network."):
                state = {key: value for key, value in state.items() if not key.startswith(f"{name}.")}
                state[f"{name}.weight"] = table(torch.arange(self.sizes.items, device=self.device))
        return super().state() | {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}

    def restore(self, state: Arrays) -> None:
        """Take up saved arrays, after which the model can score but not train.

        Args:
            state: What `state` returned.
        """
        for table in self._item_tables().values():
            table.content = None
        super().restore(state)
        self.load_state_dict({name: torch.from_numpy(state[name]) for name in state.keys() - self.stored})
        self.eval()

    def _item_tables(self) -> dict[str, ItemTable]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, ItemTable)}


class Folded(NeuralModel):
    """A model whose item vectors come from layers that only training needs. It saves their results in their place."""

    training_network: Any  # set by `learn`, and None in a restored model
    catalogue: Tensor
    resumable = False

    @abstractmethod
    def fold(self) -> None:
        """Compute `catalogue`, and whatever else is saved, from the training network."""

    @torch.no_grad()
    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.training_network and not mode:
            self.fold()
        return self

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.catalogue.index_select(0, items)

    def restore(self, state: Arrays) -> None:
        self.training_network = self.side_task = None
        super().restore(state)
