"""Cut the sequences into train, validation and test."""

from nextitem.pipeline.runner import main

main("split")
