import sys
from pathlib import Path

from nextitem.core.stage import stage
from nextitem.datasets.download import download
from nextitem.project.params import DATA, Params

with stage():
    name = sys.argv[1]
    dataset = Params().dataset(name)
    download(dataset.download, dataset.format, Path(dataset.path), DATA / name / "download")
