"""FPMC without its user term: a factorised Markov chain from the last item to the next."""

from torch import Tensor

from nextitem.models.layers.batch import Batch
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.sequential.factorised import Factorised


class FPMC(Factorised):
    name = "fpmc"
    citation = "Rendle et al., Factorizing Personalized Markov Chains for Next-Basket Recommendation, WWW 2010"

    def build(self) -> None:
        self.as_last = ItemTable(self.sizes.items, self.config.dim)
        self.as_next = ItemTable(self.sizes.items, self.config.dim)

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.as_next(items)

    def encode(self, batch: Batch) -> Tensor:
        return self.as_last(batch.at_cases(batch.items))
