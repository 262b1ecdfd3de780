"""Find the objects in each item's picture, and encode each."""

from nextitem.pipeline.runner import main

main("regions")
