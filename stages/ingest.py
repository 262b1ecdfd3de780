import sys
from pathlib import Path

from nextitem.core.stage import stage
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.project.params import DATA, Params

with stage():
    name = sys.argv[1]
    dataset = Params().dataset(name)
    ingest(Path(dataset.path), dataset.format, ColumnSettings.parse("columns", dataset.columns), DATA / name / "tables")
