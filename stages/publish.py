import sys

from nextitem.core.stage import stage
from nextitem.export.publish import publish
from nextitem.export.settings import ExportSettings
from nextitem.project.params import EXPORTS, Params

with stage():
    name = sys.argv[1]
    settings = ExportSettings.parse(f"exports.{name}", Params().entry("exports", name))
    publish(settings.build_folder(name), EXPORTS / name)
