import sys

from nextitem.core.console import command
from nextitem.prepare.sessionize import sessionize
from nextitem.project.params import DATA, Params

with command():
    name = sys.argv[1]
    sessionize(DATA / name / "tables", Params().dataset(name).sessionize, DATA / name / "sessions")
