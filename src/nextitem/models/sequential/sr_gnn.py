"""SR-GNN: a gated graph step over the prefix, then attention from its last item."""

import torch
from torch import Tensor, nn

from nextitem.models.layers.batch import Batch, Prefixes
from nextitem.models.layers.repeats import Bonus
from nextitem.models.layers.session_graph import GatedStep, SessionGraphs
from nextitem.models.sequential.cosine import CosineConfig, CosineModel


class Config(CosineConfig):
    repeat_bonus: Bonus = "auto"


class SRGNN(CosineModel):
    config: Config
    name = "sr-gnn"
    citation = "Wu et al., Session-based Recommendation with Graph Neural Networks, AAAI 2019"

    def build(self) -> None:
        super().build()
        d = self.config.dim
        self.step = GatedStep(d)
        self.from_last, self.from_each = nn.Linear(d, d), nn.Linear(d, d, bias=False)
        self.to_weight = nn.Linear(d, 1, bias=False)
        self.hybrid = nn.Linear(2 * d, d, bias=False)
        # It starts close to a sum of the items, so that similar ones score well from the first step.
        with torch.no_grad():
            self.to_weight.weight.fill_(1 / d)
            self.hybrid.weight.copy_(torch.eye(d).repeat(1, 2))

    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        pairs = Prefixes(batch)
        graphs = SessionGraphs(batch, pairs)
        nodes = self.step(history, graphs)
        last = nodes.index_select(0, graphs.last)
        energy = pairs.of_cases(self.from_last(last)).add_(self.from_each(nodes).index_select(0, graphs.of_pairs))
        overall = pairs.sum(self.to_weight(energy.sigmoid_()) * nodes.index_select(0, graphs.of_pairs))
        return self.hybrid(torch.cat([last, overall], 1))
