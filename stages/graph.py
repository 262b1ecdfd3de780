"""Number the triples, attributes and categories as one knowledge graph."""

from nextitem.pipeline.runner import main

main("graph")
