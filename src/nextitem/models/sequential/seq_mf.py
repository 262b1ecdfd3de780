"""Sequential MF: BPR-MF, plus a factorised term from the most recent items to the candidate."""

from pydantic import PositiveInt
from torch import Tensor

from nextitem.models.layers.batch import Batch, recent_mean
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.neural import NeuralConfig
from nextitem.models.sequential.factorised import Factorised


class Config(NeuralConfig):
    recent: PositiveInt = 2
    for_earlier_events = ("recent",)


class SeqMF(Factorised):
    config: Config
    name = "seq-mf"
    citation = "A baseline of the KG + PDNN paper"

    def build(self) -> None:
        self.items = ItemTable(self.sizes.items, self.config.dim)
        self.as_recent = ItemTable(self.sizes.items, self.config.dim)

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.items(items)

    def encode(self, batch: Batch) -> Tensor:
        taste = recent_mean(self.items(batch.items), batch, self.config.max_length)
        return taste + recent_mean(self.as_recent(batch.items), batch, self.config.recent)
