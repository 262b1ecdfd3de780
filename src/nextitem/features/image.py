"""The image stage."""

from pathlib import Path

from nextitem.base.hardware import choose_device, choose_dtype
from nextitem.base.settings import HardwareSettings
from nextitem.base.storage import staged_folder, write_json
from nextitem.data.feature import ITEM_VECTORS, Feature
from nextitem.data.vectors import write_vectors
from nextitem.features.catalogue import read_column
from nextitem.features.extraction import extract
from nextitem.features.fetch import FetchSettings
from nextitem.features.resnet import ResNet


class ImageSettings(FetchSettings, HardwareSettings):
    weights: str = "timm/resnet50.tv_in1k"  # torchvision's own, under this name on Hugging Face; or a file


def encode_images(tables: Path, dataset_path: Path, settings: ImageSettings, out: Path) -> None:
    """An item whose picture is missing or broken gets no vector, and is listed in missing.json."""
    items, device = read_column(tables, "image"), choose_device(settings)
    encoder = ResNet(settings.weights, device, choose_dtype(settings, device))
    names, vectors, missing = extract(items, dataset_path, encoder, settings)
    with staged_folder(out) as draft:
        write_vectors(draft / ITEM_VECTORS, names, vectors)
        write_json(draft / "missing.json", missing)
        Feature(draft, "image", ["image"], []).save()
