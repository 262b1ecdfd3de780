"""Measure a cascade on the test cases."""

from nextitem.pipeline.runner import main

main("evaluate-cascade")
