"""The settings of each way to embed."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nextitem.base.errors import InputError, some, unknown
from nextitem.base.settings import Need, Settings, Values, merge
from nextitem.data.controls import Signals


class EmbedSettings(Settings):
    signals: ClassVar[tuple[str, ...]] = ("graph",)  # what the method learns from

    method: str
    dim: PositiveInt = 100
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 0.025
    seed: int = Field(0, ge=0, lt=2**32)
    shuffle: Signals = ()

    def check_inputs(self, has_graph: bool) -> None:
        if ("graph" in self.signals) != has_graph:
            need = "reads no graph: give it `uses: split`" if has_graph else "needs `uses: features/<a graph's name>`"
            raise InputError(f"{self.method} {need}.")
        if idle := set(self.shuffle) - set(self.signals):
            raise InputError(f"{self.method} does not learn from {some(sorted(idle))}, so cannot shuffle that.")


class Item2VecSettings(EmbedSettings):
    signals: ClassVar[tuple[str, ...]] = ("order",)

    method: str = "item2vec"
    window: PositiveInt = 5
    architecture: Literal["skip-gram", "cbow"] = "skip-gram"
    objective: Literal["hierarchical", "negative"] = "hierarchical"
    negatives: PositiveInt = 5
    subsample: NonNegativeFloat = 0

    def needs(self) -> list[Need]:
        return [Need(("negatives",), "`objective: negative`", self.objective == "negative")]


class Node2VecSettings(Item2VecSettings):
    signals: ClassVar[tuple[str, ...]] = ("graph",)

    method: str = "node2vec"
    epochs: PositiveInt = 3
    objective: Literal["hierarchical", "negative"] = "negative"
    walks: PositiveInt = 10  # from each item
    length: int = Field(40, ge=2)
    p: float = Field(1, ge=0.01, le=100)  # sampling slows down with the ratio of the weights
    q: float = Field(0.5, ge=0.01, le=100)


class KGItem2VecSettings(Node2VecSettings):
    signals: ClassVar[tuple[str, ...]] = ("graph", "order")

    method: str = "kg-item2vec"


class LineSettings(EmbedSettings):
    method: str = "line"
    dim: int = Field(32, ge=2, multiple_of=2)  # half for each order of proximity
    epochs: PositiveInt = 200
    negatives: PositiveInt = 5


class TransESettings(EmbedSettings):
    method: str = "transe"
    dim: PositiveInt = 64
    epochs: PositiveInt = 50
    learning_rate: PositiveFloat = 0.05


_METHODS = {
    kind.model_fields["method"].default: kind
    for kind in (Item2VecSettings, Node2VecSettings, KGItem2VecSettings, LineSettings, TransESettings)
}


def parse_embed(block: str, *layers: Values | None) -> EmbedSettings:
    method = str(merge(block, *layers).get("method", "item2vec"))
    if method not in _METHODS:
        raise unknown(f"{block}.method", method, _METHODS)
    settings = _METHODS[method].parse(block, *layers)
    settings.refuse_unused(block)
    return settings
