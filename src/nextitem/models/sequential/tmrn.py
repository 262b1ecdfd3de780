"""TMRN: a GRU's state is refined by one hop of attention for each level of the taxonomy, from coarse to fine.

Jin Huang, Zhaochun Ren, Wayne Xin Zhao, Gaole He, Ji-Rong Wen and Daxiang Dong, WSDM 2019. With h_t the GRU's state,
and M_k the last A items joined with their categories at level k: v_0 = tanh(W h_t), o_k = softmax(M_k v_(k-1)) M_k and
v_k = MLP([v_(k-1); o_k]).
"""

from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nextitem.base.settings import Need, Rate
from nextitem.data.queries import Queries
from nextitem.models.base import PaperConfig, Profile, Range
from nextitem.models.evidence import Evidence, Namer, strongest
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Dropout, Table, unit
from nextitem.models.layers.batch import Batch, Grid
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.layers.recurrent import GRU
from nextitem.models.neural import NeuralConfig, NeuralModel


class Config(NeuralConfig, PaperConfig):
    dim: PositiveInt = 64
    hops: NonNegativeInt = 3  # K; 0 leaves the GRU alone
    memory: PositiveInt = 20  # A
    taxonomy: bool = True  # false keeps the hops, over the items alone
    dropout: Rate = 0.4
    scale: PositiveFloat | None = 12  # the logit is the cosine times this; null gives the plain inner product
    for_earlier_events = ("memory",)

    def needs(self) -> list[Need]:
        return [Need(("memory", "taxonomy"), "`hops` above 0", self.hops > 0), *super().needs()]


class TMRN(NeuralModel):
    config: Config
    name = "tmrn"
    citation = "Huang et al., Taxonomy-Aware Multi-Hop Reasoning Networks for Sequential Recommendation, WSDM 2019"
    search_space = {"dim": [64, 100], "hops": [1, 2, 3], "dropout": Range(0, 0.6), "scale": Range(8, 20)}
    requires = frozenset({"taxonomy"})
    embedding = {"method": "line"}
    paper = {"dropout": 0, "scale": None, "train": {"loss": "bpr"}}
    paths: Tensor

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"epochs": profile.epochs(4), "learning_rate": 0.002} | profile.long_schedule(10)}

    def build(self) -> None:
        config, d = self.config, self.config.dim
        self.levels = config.hops if config.taxonomy else 0
        category_dim = self.sizes.vector_dim if self.levels else 0
        width = d + category_dim  # of a memory's slot
        self.items = ItemTable(self.sizes.items, d)
        self.dropout = Dropout(config.dropout)
        self.gru = GRU(d, d)
        if self.levels:
            self.categories = Table(self.sizes.categories, category_dim)
            self.register_buffer("paths", torch.full((self.sizes.items, self.levels), -1))
        if config.hops:
            self.first_query = nn.Linear(d, width, bias=False)
        hops = [nn.Linear(2 * width, width) for _ in range(config.hops)]
        self.hops = nn.ModuleList(hops)
        self.user = nn.Linear(d + config.hops * width, d)
        self.item = nn.Linear(d + self.levels * category_dim, d, bias=False)
        # It starts close to a sum of the remembered items, so that similar ones score well from the first step.
        with torch.no_grad():
            for layer in self.item, self.user:
                layer.weight.mul_(0.1)[:, :d] = torch.eye(d)
            self.user.bias.zero_()
            for level, hop in enumerate(hops):
                hop.weight.mul_(0.1)[:, width:] = torch.eye(width)
                hop.bias.zero_()
                self.user.weight[:, d + level * width :][:, :d] = torch.eye(d) / config.hops

    def learn(self, inputs: Inputs) -> None:
        assert inputs.taxonomy
        super().learn(inputs)
        if self.levels:
            self.names["categories"] = list(inputs.taxonomy.names)
            paths = inputs.taxonomy.paths[:, : self.levels]
            self.paths[:, : paths.shape[1]] = torch.from_numpy(paths.astype(np.int64))
            self.categories.weight.data.copy_(torch.from_numpy(inputs.taxonomy.vectors * 0.3))

    def _parts(self, items: Tensor) -> list[Tensor]:
        """q, and c for each level; zero past the end of a short path."""
        if not self.levels:
            return [self.items(items)]
        paths = self.paths.index_select(0, items)
        categories = self.categories(paths.clamp_min(0)) * (paths >= 0)[..., None]
        return [self.items(items), *categories.unbind(1)]

    def _scaled(self, vectors: Tensor) -> Tensor:
        return unit(vectors) if self.config.scale else vectors

    def item_vectors(self, items: Tensor) -> Tensor:
        return self._scaled(self.item(torch.cat(self._parts(items), 1)))

    def encode(self, batch: Batch) -> Tensor:
        return self._reason(batch)[0]

    @torch.no_grad()
    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        """Each hop's attention, summed by the category at its level; or by item, without the taxonomy."""
        batch = Batch.latest(query, self.config.max_length, self.device)
        items = batch.items.numpy()
        found = []
        for level, attention in enumerate(self._reason(batch)[1]):
            weights = attention[0, -1].numpy()
            keys = self.paths[items, level].numpy() if self.levels else items
            groups = []
            for key in np.unique(keys).tolist():
                label = [*self.names["categories"], "(no category)"][key] if self.levels else name(key)
                mask = (keys == key) & (weights > 0)
                members = tuple(dict.fromkeys(items[mask].tolist()))
                groups.append(Evidence(f"Attention at level {level + 1}", label, float(weights[mask].sum()), members))
            found += strongest(groups)
        return found + super().explain(query, item, name)

    def _reason(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """The users' vectors, and each hop's attention."""
        items, *categories = (self.dropout(self._scaled(part)) for part in self._parts(batch.items))
        found = [self.gru(items, batch)]
        attention = []
        if self.hops:
            # A queue of the last A slots is a band in the causal mask, so all steps reason at once.
            grid = Grid(batch)
            mask = grid.mask.masked_fill(grid.distance >= self.config.memory, -torch.inf).to(items.dtype)
            query = self.first_query(found[0]).tanh()
            for level, hop in enumerate(self.hops):
                memory = grid.pack(torch.cat([items, *categories[level : level + 1]], 1))
                weights = torch.baddbmm(mask, grid.pack(query), memory.mT).softmax(-1)
                attention.append(weights)
                query = hop(torch.cat([query, grid.unpack(weights @ memory)], 1)).tanh()
                found.append(query)
        return self._scaled(self.user(batch.at_cases(torch.cat(found, 1)))) * (self.config.scale or 1), attention
