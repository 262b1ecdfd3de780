"""Train a model, choose its epoch on validation, and train it again with validation added."""

from nextitem.pipeline.runner import main

main("train")
