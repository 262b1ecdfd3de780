"""Learn item vectors from the sequences, the graph or both."""

from nextitem.pipeline.runner import main

main("embed")
