"""Sequential MF: BPR-MF, plus a factorised term from the most recent items to the candidate."""

from pydantic import PositiveInt
from torch import Tensor

from nextitem.base.settings import Need
from nextitem.models.layers.batch import Batch
from nextitem.models.layers.factorised import Factorised, recent_mean
from nextitem.models.layers.item_table import ItemTable
from nextitem.models.neural import NeuralConfig


class Config(NeuralConfig):
    recent: PositiveInt = 2

    def needs(self) -> list[Need]:
        return [Need(("recent",), "a `max_length` above 1", self.max_length > 1)]


class SeqMF(Factorised):
    config: Config
    name = "seq-mf"
    citation = "A baseline of the KG + PDNN paper"
    has_only_tables = True

    def build(self) -> None:
        self.items = ItemTable(self.sizes.items, self.config.dim)
        self.as_recent = ItemTable(self.sizes.items, self.config.dim)

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.items(items)

    def encode(self, batch: Batch) -> Tensor:
        taste = recent_mean(self.items(batch.items), batch, self.config.max_length)
        return taste + recent_mean(self.as_recent(batch.items), batch, self.config.recent)
