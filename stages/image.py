import sys

from nextitem.core.stage import stage
from nextitem.core.world import together
from nextitem.features.image import ImageSettings, encode_images
from nextitem.project.params import DATA, Params

with stage(), together() as own:
    name = sys.argv[1]
    dataset, path, values, out = Params().pictured("image", name)
    encode_images(DATA / dataset / "split" / "content", path, ImageSettings.parse(f"image.{name}", values), own(out))
