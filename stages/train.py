import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.project.jobs import train_stage

with stage(), together() as own:
    train_stage(sys.argv[1], own)
