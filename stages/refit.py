import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.export.refit import refit
from nextitem.export.settings import ExportSettings
from nextitem.project.params import Params

with stage(), together() as own:
    name, params = sys.argv[1], Params()
    settings = ExportSettings.parse(f"exports.{name}", params.entry("exports", name))
    out = settings.build_folder(name)
    refit(params, settings.dataset, out / "recipe.json", own(out / "model"))
