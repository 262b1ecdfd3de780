"""The base of the models that learn a vector for each user, whatever the order of the events."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nextitem.base.console import notes
from nextitem.base.storage import Arrays
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import Profile
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Table
from nextitem.models.layers.batch import Batch, recent_mean
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.neural import Folded, NeuralConfig, SideTask

SOFTMAX = {"loss": "softmax", "negatives": 256, "shared_negatives": True}  # in place of BPR


def has_few_events(profile: Profile) -> bool:
    """Whether ids that learn fast would memorise their events before the content, which is shared, has had its say."""
    return profile.is_sparse and not profile.long_histories


class PersonalConfig(NeuralConfig):
    dim: PositiveInt = 64


class Network(nn.Module):
    """Gives vectors for people, who are the view's sequences, and for items."""

    task: SideTask | None = None
    knows_people = True
    reads_graph = False  # by itself, so that its item table need not add the entities

    @abstractmethod
    def forward(self, people: Tensor, items: Tensor) -> tuple[Tensor, Tensor]: ...

    def refresh(self) -> None:
        """Called after each epoch."""


class Factors(Network):
    def __init__(self, config: PersonalConfig, inputs: Inputs, people: int) -> None:
        super().__init__()
        self.people = Table(people, config.dim)
        self.items = ItemTable(inputs.view.items, config.dim)

    def forward(self, people: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.people(people), self.items(items)


class Personal(Folded):
    """A saved model is two tables. Whoever has no row in the first is the mean of their history's items."""

    users: Tensor  # a row for each user, or 0; and a last one for strangers
    network_class: Callable[[Any, Inputs, int], Network]  # takes the settings, the inputs and the number of people
    train_defaults: dict[str, Any] = {}  # in place of those below
    search_space = {"dim": [32, 64, 128]}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        train = {"loss": "bpr", "negatives": 4, "shared_negatives": False, "sampling_power": 0.1}
        train |= {"l2": 0.01, "item_learning_rate": 0.25}
        train |= {"epochs": 30, "batch_size": max(256, profile.cases // 32), "patience": 10}
        if has_few_events(profile):
            train |= {"learning_rate": 0.02, "item_learning_rate": 0.04}
        return {"train": train | cls.train_defaults}

    def build(self) -> None:
        self.register_buffer("users", torch.empty(0))
        self.register_buffer("catalogue", torch.empty(0))

    def learn(self, inputs: Inputs) -> None:
        log = inputs.view.log
        users = np.full(len(log.lengths), -1) if log.users is None else log.users
        self.training_network = network = self.network_class(self.config, inputs, len(users))
        self.side_task = network.task
        one_each = np.bincount(users + 1)[1:].max(initial=0) == 1
        if network.knows_people and not one_each and inputs.view.name == "train":
            notes.info("The sequences are not one per user, so a query is the mean of its history's items.")
        self._people = np.flatnonzero((users >= 0) & (log.lengths > 0) & (one_each and network.knows_people))
        self._users = users[self._people]
        if network.reads_graph:
            inputs = replace(inputs, content=inputs.content._replace(entities=None))
        super().learn(inputs)

    def examples(self, view: View) -> tuple[Queries, int]:
        return view.interactions, 1

    def vectors(self, batch: Batch, items: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.training_network(batch.tensor(batch.queries.sequences), batch.tensor(items))

    def fold(self) -> None:
        self.training_network.refresh()
        people, users = (torch.from_numpy(each).long().to(self.device) for each in (self._people, self._users))
        vectors, self.catalogue = self.training_network(people, torch.arange(self.sizes.items, device=self.device))
        rows = 1 + self.sizes.users if len(users) else 1
        self.users = vectors.new_zeros(rows, vectors.shape[1]).index_copy_(0, users, vectors)

    def encode(self, batch: Batch) -> Tensor:
        history = self.catalogue[:, : self.users.shape[1]].index_select(0, batch.items)
        stand_ins, users = recent_mean(history, batch, self.config.max_length), batch.queries.users
        if users is None or len(self.users) == 1:
            return stand_ins
        own = self.users[batch.tensor(np.where(users < self.sizes.users, users, -1))]
        return torch.where(own.any(1, keepdim=True), own, stand_ins)

    def restore(self, state: Arrays) -> None:
        for name in "users", "catalogue":
            setattr(self, name, torch.empty(state[name].shape, device=self.device))
        super().restore(state)
