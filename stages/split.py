import sys

from nextitem.core.stage import stage
from nextitem.prepare.split import split_stage
from nextitem.project.params import DATA, METRICS, Params

with stage():
    name = sys.argv[1]
    data, summary = DATA / name, METRICS / "datasets" / f"{name}.json"
    split_stage(data / "tables", data / "sessions", Params().dataset(name).split, data / "split", summary)
