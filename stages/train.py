import sys

from nextitem.core.console import command
from nextitem.project.params import DATA, METRICS, MODELS, Params
from nextitem.training.settings import Run
from nextitem.training.train import train

with command():
    name = sys.argv[1]
    entry = Params().run(name)
    run = Run(entry.model, entry.model_values, entry.train_values)
    train(run, DATA / entry.dataset / "split", entry.features, MODELS / name, METRICS / "curves" / name)
