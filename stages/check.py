"""Check params.yaml, and show DVC the installed code."""

from nextitem.pipeline.first_stage import main

main()
