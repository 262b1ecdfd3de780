"""Note the checksums of a cascade's sources."""

from nextitem.pipeline.runner import main

main("sources")
