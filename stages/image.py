"""Encode each item's picture."""

from nextitem.pipeline.runner import main

main("image")
