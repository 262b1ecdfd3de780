import sys
from pathlib import Path

from nextitem.core.console import command
from nextitem.core.errors import InputError
from nextitem.features.image import ImageSettings, encode_images
from nextitem.project.params import DATA, Params

with command():
    name, params = sys.argv[1], Params()
    dataset, values, out = params.feature("image", name)
    path = Path(params.dataset(dataset).path)
    if Path(str(values.pop("path"))) != path:  # dvc.yaml cannot look it up, and must watch the pictures
        raise InputError(f"image.{name}.path must be the path of the dataset {dataset}: {path}.")
    encode_images(DATA / dataset / "tables", path, ImageSettings.parse(f"image.{name}", values), out)
