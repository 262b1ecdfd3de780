import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.features.regions import RegionSettings, find_regions
from nextitem.project.params import DATA, Params

with stage(), together() as own:
    name = sys.argv[1]
    dataset, path, values, out = Params().pictured("regions", name)
    find_regions(DATA / dataset / "split" / "content", path, RegionSettings.parse(f"regions.{name}", values), own(out))
