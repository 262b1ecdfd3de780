import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.features.vilbert import VilbertSettings, encode_pairs
from nextitem.project.params import DATA, Params

with stage(), together() as own:
    name, params = sys.argv[1], Params()
    dataset, values, out = params.feature("vilbert", name)
    regions = params.features(f"vilbert.{name}", dataset, values, ("regions",), none="tables")
    settings = VilbertSettings.parse(f"vilbert.{name}", values)
    encode_pairs(DATA / dataset / "split" / "content", next(iter(regions), None), settings, own(out))
