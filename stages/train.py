import sys

from nextitem.core.console import command
from nextitem.core.world import together
from nextitem.project.jobs import train_stage

with command(), together() as own:
    train_stage(sys.argv[1], own)
