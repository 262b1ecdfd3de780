"""MKGAT: attention over a collaborative graph in which pictures and texts are entities."""

from nextitem.base.settings import Need
from nextitem.models.graph.collaborative import Collaborative, MultimodalConfig, MultimodalPropagation
from nextitem.models.graph.entities import Modalities, chosen_features
from nextitem.models.graph.translation import graph_loss_needs
from nextitem.models.inputs import Inputs
from nextitem.models.layers.personal import Network


class Config(MultimodalConfig):
    def needs(self) -> list[Need]:
        return [
            Need(("kg_neighbours",), "a `kg_depth` above 0", self.kg_depth > 0),
            *graph_loss_needs(self, "kg_depth", "kg_neighbours"),
        ]


class MKGAT(Collaborative):
    config: Config
    name = "mkgat"
    citation = "Sun et al., Multi-modal Knowledge Graphs for Recommender Systems, CIKM 2020"
    optional = ("text", "image")
    paper = Collaborative.paper | {"kg_depth": 2, "kg_neighbours": None, "kg_weight": 1}

    def network(self, inputs: Inputs, people: int) -> Network:
        return MultimodalPropagation(self.config, inputs, people, Modalities(chosen_features(inputs, self.config)))
