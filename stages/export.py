"""Write a list for every user or session, and one for every item."""

from nextitem.pipeline.runner import main

main("export")
