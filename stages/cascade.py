import sys

from nextitem.core.console import command
from nextitem.project.params import DATA, METRICS, MODELS, Params
from nextitem.training.cascade import train_cascade
from nextitem.training.settings import Run

with command():
    name = sys.argv[1]
    entry = Params().cascade(name)
    run, data = Run(entry.model, entry.model_values, entry.train_values), DATA / entry.dataset
    outputs = MODELS / name, METRICS / "curves" / name
    train_cascade(run, data / "split", entry.features, entry.sources, *outputs)
