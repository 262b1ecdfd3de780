import sys

from nextitem.core.console import command
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.project.params import DATA, METRICS, MODELS, Params

with command():
    name, params = sys.argv[1], Params()
    data, settings = DATA / params.runs[name]["dataset"], EvaluateSettings.parse("evaluate", params.blocks["evaluate"])
    outputs = METRICS / "runs" / f"{name}.json", data / "ranks" / f"{name}.safetensors"
    evaluate(data / "split", MODELS / name, settings, *outputs)
