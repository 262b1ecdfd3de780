"""MKGAT: attention over a collaborative graph in which pictures and texts are entities."""

from nextitem.models.graph.collaborative import Collaborative, MultimodalConfig, MultimodalPropagation


class MKGAT(Collaborative):
    config: MultimodalConfig
    name = "mkgat"
    citation = "Sun et al., Multi-modal Knowledge Graphs for Recommender Systems, CIKM 2020"
    optional = ("text", "image")
    paper = Collaborative.paper | {"kg_depth": 2, "kg_neighbours": None, "hide_targets": False}
    network_class = MultimodalPropagation
