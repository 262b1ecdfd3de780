import sys

from nextitem.core.stage import stage
from nextitem.export.choose import choose
from nextitem.export.settings import ExportSettings
from nextitem.project.params import Params

with stage():
    name, params = sys.argv[1], Params()
    settings = ExportSettings.parse(f"exports.{name}", params.entry("exports", name))
    out = settings.build_folder(name)
    choose(params, settings, out / "choice.json", out / "recipe.json")
