"""BPR-MF for sessions: the user's vector is the mean of the session's item vectors."""

from torch import Tensor

from nextitem.models.parts.batch import Batch
from nextitem.models.parts.factorised import Factorised, recent_mean
from nextitem.models.parts.item_table import ItemTable


class BPRMF(Factorised):
    citation = "Rendle et al., BPR: Bayesian Personalized Ranking from Implicit Feedback, UAI 2009"

    def build(self) -> None:
        self.items = ItemTable(self.sizes.items, self.config.dim)

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.items(items)

    def encode(self, batch: Batch) -> Tensor:
        return recent_mean(self.items(batch.items), batch, self.config.max_length)
