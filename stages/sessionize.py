import sys

from nextitem.core.stage import stage
from nextitem.prepare.sessionize import sessionize
from nextitem.project.params import DATA, Params

with stage():
    name = sys.argv[1]
    sessionize(DATA / name / "tables", Params().dataset(name).sessionize, DATA / name / "sessions")
