"""Read the files into tables of events, items and triples."""

from nextitem.pipeline.runner import main

main("ingest")
