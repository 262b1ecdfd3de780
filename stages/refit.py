"""Train the winner on all events."""

from nextitem.pipeline.runner import main

main("refit")
