"""CKE: matrix factorisation in which an item's vector adds its entity's, which TransR trains."""

from typing import Any, Literal

from pydantic import NonNegativeFloat
from torch import Tensor

from nextitem.models.base import Profile
from nextitem.models.graph.entities import Entities, Modalities
from nextitem.models.graph.translation import Translation, TranslationConfig
from nextitem.models.graph.triples import Triples
from nextitem.models.inputs import Inputs
from nextitem.models.layers.personal import SOFTMAX, Factors, Personal, PersonalConfig, has_few_events
from nextitem.models.neural import Schedule


class Config(PersonalConfig, TranslationConfig):
    translation: Literal["transe", "transr"] = "transr"
    kg_training: Schedule = "joint"
    kg_weight: NonNegativeFloat = 0.1


class Layers(Factors):
    reads_graph = True

    def __init__(self, config: Config, inputs: Inputs, people: int) -> None:
        super().__init__(config, inputs, people)
        triples = Triples.of(inputs.graph, inputs.view.items, 0, [])
        self.entities = Entities(triples, Modalities([]), inputs, config.dim)
        self.translation = Translation(triples, config.dim, config)
        self.task = self.translation.task(self.entities)

    def forward(self, people: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        users, offsets = super().forward(people, items)
        return users, offsets + self.entities.table(items)


class CKE(Personal):
    config: Config
    name = "cke"
    citation = "Zhang et al., Collaborative Knowledge Base Embedding for Recommender Systems, KDD 2016"
    requires = frozenset({"graph"})
    graph_defaults = {"min_triples": 3}
    network_class = Layers
    train_defaults = SOFTMAX | {"l2": 0.05}

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        # The graph's loss is the only way by which the graph reaches an item.
        return super().defaults(profile) | ({"kg_weight": 1} if has_few_events(profile) else {})
