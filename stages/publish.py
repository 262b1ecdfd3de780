"""Review the export and publish it as a release, unless this is an experiment or nothing has changed."""

from nextitem.pipeline.runner import main

main("publish")
