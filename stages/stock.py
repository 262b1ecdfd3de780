"""Note the ids of the export's stock list, if it has one."""

from nextitem.pipeline.runner import main

main("stock")
