"""Encode each item's text."""

from nextitem.pipeline.runner import main

main("text")
