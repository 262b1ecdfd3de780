"""The `nextitem` command, on this project's own copy of the code."""

from nextitem.cli import main

main()
