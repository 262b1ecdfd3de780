"""The regions stage."""

from pathlib import Path

import numpy as np
from pydantic import Field

from nextitem.base.hardware import choose_device, choose_dtype
from nextitem.base.settings import HardwareSettings
from nextitem.base.storage import Arrays, read_arrays, read_json, staged_folder, write_arrays, write_json
from nextitem.data.feature import Feature
from nextitem.features.catalogue import read_column
from nextitem.features.extraction import extract
from nextitem.features.fetch import FetchSettings

_ARRAYS, _NAMES = "regions.safetensors", "items.json"


class RegionSettings(FetchSettings, HardwareSettings):
    detector: str = "facebook/detr-resnet-50"  # a DETR's name or folder; `mask-rcnn`, or a file of its weights
    count: int = Field(5, ge=5, le=100)
    size: int = Field(288, ge=64, multiple_of=32)  # the side of the square that the detector sees


def find_regions(tables: Path, dataset_path: Path, settings: RegionSettings, out: Path) -> None:
    from nextitem.features.detectors import load_detector  # imports torchvision

    items, device = read_column(tables, "image"), choose_device(settings)
    detector = load_detector(settings.detector, settings.count, settings.size, device, choose_dtype(settings, device))
    names, vectors, missing = extract(items, dataset_path, detector, settings)
    rows = vectors.reshape(len(names), 1 + settings.count, -1)
    arrays = {"boxes": rows[..., :4], "scores": rows[..., 4], "labels": rows[..., 5].astype(np.int64)}
    with staged_folder(out) as draft:
        write_arrays(draft / _ARRAYS, arrays | {"features": rows[..., 6:].astype(np.float16)})
        write_json(draft / _NAMES, names)
        write_json(draft / "missing.json", missing)
        Feature(draft, "regions", ["image"], []).save()


def read_regions(folder: Path) -> tuple[list[str], Arrays]:
    """The items, and arrays that are each [items, 1 + count, ...]. Region 0 is the whole picture."""
    return read_json(folder / _NAMES), read_arrays(folder / _ARRAYS)
