"""NFM: the pairwise products of the user's, the item's and its entities' vectors, through one hidden layer."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nextitem.data.arrays import Ragged
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Table
from nextitem.models.layers.device import distinct, on_host
from nextitem.models.layers.item_table import EntityBags
from nextitem.models.layers.personal import Factors, Personal, PersonalConfig

_UNITS_AT_ONCE = 2**20


class Config(PersonalConfig):
    hidden: PositiveInt = 32


class Features(Factors):
    """An item is [a; b; w]: the sum of its features' vectors, the sum of their pairwise products, and their biases.

    The bi-interaction with a user u is then u * a + b. An item's entities have the value 1 / their number.
    """

    reads_graph = True

    def __init__(self, config: Config, inputs: Inputs, people: int) -> None:
        super().__init__(config, inputs, people)
        self._members = inputs.content.entities or Ragged.of([[]] * inputs.view.items)
        self.entities = Table(len(inputs.content.entity_kinds), config.dim + 1)
        self.biases = Table(inputs.view.items, 1, scale=0)

    def forward(self, people: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        items, places = distinct(on_host(items), items.device)
        users, own = super().forward(people, items)
        bags = EntityBags(self._members, items)
        vectors, counts = self.entities(bags.entities), bags.counts
        means, squares = (bags.sums(each) / counts for each in (vectors, vectors.square()))
        total = own + means[:, :-1]
        products = (total.square() - own.square() - squares[:, :-1] / counts) / 2
        return users, torch.cat([total, products, self.biases(items) + means[:, -1:]], 1).index_select(0, places)


class NFM(Personal):
    config: Config
    name = "nfm"
    citation = "He and Chua, Neural Factorization Machines for Sparse Predictive Analytics, SIGIR 2017"
    optional = ("graph",)
    network_class = Features
    train_defaults = {"epochs": 20, "learning_rate": 0.02}

    def build(self) -> None:
        super().build()
        self.hidden = nn.Linear(self.config.dim, self.config.hidden)
        self.out = nn.Linear(self.config.hidden, 1, bias=False)
        for layer in self.hidden, self.out:  # the full rate is for the projection of the content
            layer.rate_factor = 0.1  # type: ignore[assignment]
        # It starts as a factorisation machine: the first two units pass the sum of the products, whatever its sign.
        with torch.no_grad():
            self.hidden.bias.zero_()
            signs = torch.tensor([1.0, -1.0])[: self.config.hidden]
            self.hidden.weight[:2], self.out.weight[0, :2] = signs[:, None], signs

    def match(self, users: Tensor, items: Tensor) -> Tensor:
        totals, products, biases = items.split(self.config.dim, -1)
        if users.ndim > 2:  # each case has its own few items
            return self.out(self.hidden(torch.addcmul(products, users, totals)).relu_()).mT + biases.mT
        # W (u * a + b) = (W * u) a + W b: one matrix product for all pairs, in blocks that stay in cache.
        weights, scores = (self.hidden.weight[:, None] * users).flatten(0, 1), []
        size = max(1, _UNITS_AT_ONCE // len(weights))
        for a, b in zip(totals.split(size), self.hidden(products).split(size), strict=True):
            units = (weights @ a.T).view(-1, len(users), len(a)).add_(b.T.contiguous()[:, None]).relu_()
            scores.append((self.out.weight @ units.flatten(1)).view(len(users), -1))
        return torch.cat(scores, 1) + biases.T
