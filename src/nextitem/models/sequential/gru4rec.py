"""GRU4Rec: a GRU over the session's items, and optionally their actions."""

from torch import Tensor, nn

from nextitem.base.errors import InputError
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.recurrent import GRU
from nextitem.models.sequential.cosine import CosineConfig, CosineModel


class Config(CosineConfig):
    actions: bool = False


class GRU4Rec(CosineModel):
    config: Config
    name = "gru4rec"
    citation = "Hidasi and Karatzoglou, Recurrent Neural Networks with Top-k Gains, CIKM 2018"

    @property
    def reads(self) -> set[str]:
        return {"actions"} if self.config.actions else set()

    def build(self) -> None:
        super().build()
        self.gru = GRU(self.config.dim, self.config.dim)
        if self.config.actions:
            if not self.sizes.actions:
                raise InputError("model.actions is true, but the events have no actions.")
            self.actions = nn.Embedding(self.sizes.actions + 1, self.config.dim, padding_idx=0)
            nn.init.zeros_(self.actions.weight)

    def intent(self, history: Tensor, batch: Batch) -> Tensor:
        if self.config.actions:
            history = history + self.actions(batch.actions)
        return batch.at_cases(self.gru(history, batch))
