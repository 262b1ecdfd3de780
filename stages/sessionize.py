"""Group the events into sequences, and order them."""

from nextitem.pipeline.runner import main

main("sessionize")
