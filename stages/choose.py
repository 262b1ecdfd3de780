"""Pick the best run on validation."""

from nextitem.pipeline.runner import main

main("choose")
