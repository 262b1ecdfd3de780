"""MMKS: a session's items as a graph and its actions as a sequence, over item vectors from a multimodal graph.

Sun Wei, Shen Jianfang and Chen Pinghua (in Chinese). Section and equation numbers are that paper's.
"""

from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nextitem.base.console import notes
from nextitem.base.settings import Need, Rate
from nextitem.data.queries import Queries
from nextitem.data.split import View
from nextitem.models.base import PaperConfig, Profile, Range
from nextitem.models.evidence import Evidence, Namer, strongest
from nextitem.models.graph.entities import start_as_published
from nextitem.models.graph.gate import GateKind, SimilarityGate
from nextitem.models.graph.multimodal import AttentionConfig, Knowledge
from nextitem.models.graph.paths import Attended, GraphModel
from nextitem.models.graph.walked import WalkConfig, WalkGate, most_visited
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Dropout, unit
from nextitem.models.layers.batch import Batch, Prefixes
from nextitem.models.layers.device import on_device
from nextitem.models.layers.recurrent import GRU
from nextitem.models.layers.repeats import Bonus, RepeatConfig
from nextitem.models.layers.session_graph import GatedStep, SessionGraphs
from nextitem.models.neural import NeuralConfig


class Config(NeuralConfig, AttentionConfig, WalkConfig, RepeatConfig, PaperConfig):
    dim: PositiveInt = 100
    actions: bool = True
    encoder: Literal["both", "gru", "ggnn"] = "both"  # the last two read whole micro-behaviours
    gate: GateKind = "full"
    local: Literal["behaviour", "item"] = "behaviour"  # l is made from m_L, or is the last item's own vector
    collaborative: bool = False  # the graph also has (user, interact, item) for the training events
    direct_content: bool = False
    hidden: NonNegativeInt = 128  # a feed-forward residual on l, through which an action changes what an item leads to
    kg_weight: NonNegativeFloat = 1e-4
    kg_batch: PositiveInt = 128
    kg_neighbours: PositiveInt | None = 8
    dropout: Rate = 0.15
    scale: PositiveFloat | None = 15  # l, s and the items are of length 1, and the score times this; null does neither
    repeat_bonus: Bonus = "auto"

    def needs(self) -> list[Need]:
        walks = ("gamma", "walks", "walk_length", "walk_dim")
        reads_graph = bool(self.kg_depth or self.kg_weight or (self.walk_entities and self.triples))
        return [
            Need(("hidden",), "`actions: true`", self.actions),
            Need(("hidden",), "`local: behaviour`", self.local == "behaviour"),
            Need(("collaborative",), "a `kg_depth`, `kg_weight` or `walk_entities` above 0", reads_graph),
            Need(("encoder",), "`actions: true` to differ from `both`", self.actions or self.encoder != "ggnn"),
            Need(("kg_neighbours", "aggregator"), "a `kg_depth` above 0", self.kg_depth > 0),
            Need(walks, "`walk_entities` above 0", self.walk_entities > 0),
            Need((*walks, "walk_entities"), "`triples: true`", self.triples),
            *super().needs(),
        ]


def _people(view: View) -> np.ndarray:
    """Each sequence's user, numbered afresh. A sequence without one stands for one."""
    strangers = view.users + np.arange(len(view.log.lengths))
    users = view.log.users
    return np.unique(strangers if users is None else np.where(users < 0, strangers, users), return_inverse=True)[1]


class Items(nn.Module):
    """Item vectors from the multimodal graph (3.3.3), with the entities of the biased walks (3.3.4) gated in."""

    def __init__(self, config: Config, inputs: Inputs) -> None:
        super().__init__()
        self.knowledge = Knowledge(config, inputs, _people(inputs.view) if config.collaborative else None)
        self.gate = None
        if config.walk_entities and inputs.graph and config.triples:
            self.gate = WalkGate(config.dim, config.walk_dim)
            self._visited = most_visited(self.knowledge.triples, inputs.view.items, config, torch.initial_seed())

    def forward(self, items: np.ndarray) -> Tensor:
        """[n], ascending -> [n, d]"""
        vectors = self.knowledge(items)
        if self.gate is None:
            return vectors
        nodes, places = np.unique(self._visited[items].T, return_inverse=True)
        entities = self.knowledge.entities(nodes).index_select(0, on_device(places.ravel(), vectors.device))
        return self.gate(vectors, entities.unflatten(0, places.shape))


class MMKS(GraphModel):
    config: Config
    name = "mmks"
    citation = "Sun, Shen and Chen, MMKS: session recommendation from micro-behaviours and a multimodal graph"
    search_space = {"dim": [64, 100], "kg_depth": [1, 2], "dropout": Range(0, 0.5), "scale": Range(8, 20)}
    requires = frozenset({"graph"})
    optional = ("text", "image")
    paper = {
        **{"kg_depth": 2, "walk_dim": 100, "hidden": 0, "dropout": 0, "scale": None, "repeat_bonus": (0, 0)},
        **{"collaborative": True, "local": "item"},
        "train": {
            **{"loss": "bce", "optimizer": "adam", "learning_rate": 0.001, "rate_decay": False, "batch_size": 128},
            "warmup_steps": 0,
            "weight_decay": 2e-5,  # the gradient of the penalty in equation 19, whose weight is 1e-5
        },
    }

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        # Where items have few events each, fast dense layers make them all alike for many epochs.
        rate = 0.008 * min(1, max(0.25, profile.cases / profile.items / 12))
        # Adam's first steps move every weight by the full rate. That turns all queries to the popular items, and
        # a small log may then end its schedule before they differ again.
        train = {"epochs": profile.epochs(6), "learning_rate": rate, "warmup_steps": 40}
        return {"train": train | profile.long_schedule(5)}

    @classmethod
    def data_needs(cls, view: View) -> list[Need]:
        return [Need(("hidden",), "events with actions", bool(view.rules.actions))]

    @property
    def reads(self) -> set[str]:
        return {"actions"} if self.config.actions and self.sizes.actions else set()

    def build(self) -> None:
        config, d = self.config, self.config.dim
        self.register_buffer("catalogue", torch.zeros(self.sizes.items, d))
        self.dropout = Dropout(config.dropout)
        self.gate = SimilarityGate(d, config.gate)
        self.actions = nn.Embedding(self.sizes.actions + 1, d) if config.actions and self.sizes.actions else None
        apart = config.encoder == "both" and self.actions is not None
        self.step = GatedStep(d) if config.encoder != "gru" else None
        self.gru = GRU(d, d) if apart or config.encoder == "gru" else None
        width = 2 * d if apart else d  # of m_t
        self.from_last = nn.Linear(width, d)  # W1, W2 and beta of equation 13
        self.from_each = nn.Linear(width, d, bias=False)
        self.to_weight = nn.Linear(d, 1, bias=False)
        self.local = nn.Linear(width, d, bias=False) if config.local == "behaviour" else None
        self.overall = nn.Linear(width, d, bias=False)
        self.residual = None
        if config.hidden and self.actions is not None and self.local is not None:
            self.residual = nn.Sequential(nn.Linear(width, config.hidden), nn.ReLU(), nn.Linear(config.hidden, d))
        # It starts close to a sum of the items, so that similar ones score well from the first step.
        with torch.no_grad():
            self.to_weight.weight.fill_(1 / d)
            for layer in filter(None, [self.local, self.overall]):
                layer.weight.copy_(torch.eye(d, width))
            if self.actions is not None:
                self.actions.weight.mul_(0.5 / d**0.5)

    def learn(self, inputs: Inputs) -> None:
        if self.config.actions and not self.sizes.actions and inputs.view.name == "train":
            notes.info("The events have no actions, so mmks reads the items alone.")
        self.training_network = Items(self.config, inputs)
        self.side_task = self.training_network.knowledge.task
        if self.config.paper:
            start_as_published(self, partial(nn.init.normal_, std=0.1), inputs)  # 3.5.2 and 4.1.4

    def fold(self) -> None:
        chunks = np.array_split(np.arange(self.sizes.items), -(-self.sizes.items // 8192))
        self.catalogue = self._scaled(torch.cat([self.training_network(items) for items in chunks]))

    def _scaled(self, vectors: Tensor) -> Tensor:
        return unit(vectors) if self.config.scale else vectors

    def vectors(self, batch: Batch, items: np.ndarray) -> tuple[Tensor, Tensor]:
        distinct, places = np.unique(np.append(items, batch.queries.log.items[batch.events]), return_inverse=True)
        found = self._scaled(self.training_network(distinct)).index_select(0, batch.tensor(places))
        candidates, history = found.tensor_split([len(items)])
        return self.preferences(history, batch)[0], candidates

    def encode(self, batch: Batch) -> Tensor:
        return self.preferences(self.item_vectors(batch.items), batch)[0]

    def _behaviours(self, x: Tensor, batch: Batch, pairs: Prefixes) -> list[tuple[Tensor, Tensor]]:
        """The parts of m_t: the gated graph step over items (3.3.2) and the GRU over actions (3.3.4).

        Each is given as its distinct vectors, and every pair's row among them.
        """
        actions = None if self.actions is None else self.actions(batch.actions)
        whole = self.config.encoder != "both"
        if whole and actions is not None:
            x = x + actions
        parts = []
        if self.step:
            graphs = SessionGraphs(batch, pairs, by_action=whole and actions is not None)
            parts.append((self.step(x, graphs), graphs.of_pairs))
        if self.gru:
            parts.append((self.gru(actions if self.step else x, batch), batch.tensor(pairs.tokens)))
        return parts

    def preferences(self, history: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The local preference l beside the global one s, [C, 2d], and the attention behind s (equations 13 and 14)."""
        pairs = Prefixes(batch)
        parts = self._behaviours(self.dropout(history), batch, pairs)
        ends = batch.tensor(batch.case_lengths.cumsum() - 1)
        last = torch.cat([vectors.index_select(0, rows[ends]) for vectors, rows in parts], 1)
        energy = pairs.of_cases(self.from_last(last))
        for (vectors, rows), weight in zip(parts, self.from_each.weight.chunk(len(parts), 1), strict=True):
            energy.add_((vectors @ weight.T).index_select(0, rows))
        weights = self.to_weight(energy.sigmoid_())
        overall = torch.cat([pairs.sum(weights * vectors.index_select(0, rows)) for vectors, rows in parts], 1)
        if self.local is None:
            local = batch.at_cases(history)
        else:
            local = self.local(last) if self.residual is None else self.local(last) + self.residual(last)
        return torch.cat([self._scaled(local), self._scaled(self.overall(overall))], 1), weights

    def match(self, queries: Tensor, items: Tensor) -> Tensor:
        """The item-similarity gate (3.4, equations 15 to 17)."""
        return self.gate(queries, items, self.config.scale or 1)

    def attended(self) -> Attended | None:
        return self.training_network.knowledge.attended(self.sizes.items)

    @torch.no_grad()
    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        batch = Batch.latest(query, self.config.max_length, self.device)
        preferences, weights = self.preferences(self.item_vectors(batch.items), batch)
        items = batch.items.numpy()
        shares = (weights.abs() / weights.abs().sum().clamp_min(1e-12))[:, 0].numpy()
        local = float(self.gate.openness(preferences[0], self.catalogue[item]))
        found = super().explain(query, item, name)
        seen = set(items.tolist()) & {each for evidence in found for each in evidence.items}  # they raise the score
        return [
            Evidence("Gate", "the last behaviour", local, (int(items[-1]),)),
            Evidence("Gate", "the whole session", 1 - local),
            *strongest(
                Evidence("Attention in the session", name(each), float(shares[items == each].sum()), (each,))
                for each in sorted(seen)
            ),
            *found,
        ]
