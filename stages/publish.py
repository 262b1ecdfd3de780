"""Copy the export to where readers find it, unless this is an experiment or nothing has changed."""

from nextitem.pipeline.runner import main

main("publish")
