"""NARM: a GRU's last state for the session as a whole, and attention over its states for the main purpose."""

from typing import Any

import torch
from torch import Tensor, nn

from nextitem.models.base import Profile
from nextitem.models.layers.batch import Batch, Prefixes
from nextitem.models.layers.recurrent import GRU
from nextitem.models.sequential.cosine import CosineModel


class NARM(CosineModel):
    name = "narm"
    citation = "Li et al., Neural Attentive Session-based Recommendation, CIKM 2017"

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"train": {"epochs": profile.epochs(4), "learning_rate": 0.003} | profile.long_schedule(10)}

    def build(self) -> None:
        super().build()
        d = self.config.dim
        self.gru = GRU(d, d)
        self.from_last, self.from_each = nn.Linear(d, d, bias=False), nn.Linear(d, d, bias=False)
        self.to_weight = nn.Linear(d, 1, bias=False)
        self.bilinear = nn.Linear(2 * d, d, bias=False)
        # It starts close to a sum of the states, so that their likeness to the items is what the GRU learns first.
        with torch.no_grad():
            self.to_weight.weight.fill_(1 / d)
            self.bilinear.weight.copy_(torch.eye(d).repeat(1, 2))

    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        pairs, states = Prefixes(batch), self.gru(history, batch)
        last = batch.at_cases(states)
        energy = pairs.of_cases(self.from_last(last)).add_(pairs.of_tokens(self.from_each(states)))
        purpose = pairs.sum(self.to_weight(energy.sigmoid_()) * pairs.of_tokens(states))
        return self.bilinear(torch.cat([last, purpose], 1))
