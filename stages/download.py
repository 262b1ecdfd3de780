"""Fetch or generate the dataset's files, or check that they are there."""

from nextitem.pipeline.runner import main

main("download")
