import sys

from nextitem.core.stage import stage
from nextitem.export.lists import export
from nextitem.export.settings import ExportSettings
from nextitem.project.params import DATA, Params

with stage():
    name, params = sys.argv[1], Params()
    settings = ExportSettings.parse(f"exports.{name}", params.entry("exports", name))
    out = settings.build_folder(name)
    export(out / "model", DATA / settings.dataset / "sessions", settings, out / "lists")
