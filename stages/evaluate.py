import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.project.params import DATA, METRICS, MODELS, RANKS, Params

with stage(), together() as own:
    name, params = sys.argv[1], Params()
    data, settings = DATA / params.runs[name]["dataset"], EvaluateSettings.parse("evaluate", params.block("evaluate"))
    outputs = own(METRICS / "runs" / f"{name}.json"), own(RANKS / f"{name}.safetensors")
    evaluate(data / "split", MODELS / name, settings, *outputs)
