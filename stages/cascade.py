"""Learn to rank the candidates of runs that are trained already."""

from nextitem.pipeline.runner import main

main("cascade")
