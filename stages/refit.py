import sys

from nextitem.core.console import command
from nextitem.core.world import together
from nextitem.export.refit import refit
from nextitem.project.params import EXPORTS, Params

with command(), together() as own:
    name, params = sys.argv[1], Params()
    refit(
        params, params.entry("exports", name)["dataset"], EXPORTS / name / "recipe.json", own(EXPORTS / name / "model")
    )
