"""STAMP: attention over the session's items for general interest, multiplied by the last item's own."""

import torch
from torch import Tensor, nn

from nextitem.models.layers.batch import Batch, Prefixes
from nextitem.models.sequential.cosine import CosineModel


class STAMP(CosineModel):
    name = "stamp"
    citation = "Liu et al., STAMP: Short-Term Attention/Memory Priority Model, KDD 2018"

    def build(self) -> None:
        super().build()
        d = self.config.dim
        self.from_each, self.from_last_and_mean = nn.Linear(d, d, bias=False), nn.Linear(2 * d, d)
        self.to_weight = nn.Linear(d, 1, bias=False)
        self.general, self.current = nn.Linear(d, d), nn.Linear(d, d)
        # The product starts close to the attended items, so that similar ones score well from the first step.
        with torch.no_grad():
            self.to_weight.weight.fill_(2 / d)
            for layer in self.general, self.current:
                layer.weight.copy_(torch.eye(d))
            self.general.bias.zero_()
            self.current.bias.fill_(0.5)

    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        pairs, last = Prefixes(batch), batch.at_cases(history)
        each = pairs.of_tokens(history)
        context = self.from_last_and_mean(torch.cat([last, pairs.mean(each)], 1))
        energy = pairs.of_cases(context).add_(pairs.of_tokens(self.from_each(history)))
        attended = pairs.sum(self.to_weight(energy.sigmoid_()) * each)
        return self.general(attended).tanh() * self.current(last).tanh()
