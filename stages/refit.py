import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.export.refit import refit
from nextitem.project.params import EXPORTS, Params

with stage(), together() as own:
    name, params = sys.argv[1], Params()
    refit(
        params, params.entry("exports", name)["dataset"], EXPORTS / name / "recipe.json", own(EXPORTS / name / "model")
    )
