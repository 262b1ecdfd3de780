"""Small copies of a dataset's local pictures, to embed in the page."""

import warnings
from base64 import b64encode
from io import BytesIO
from pathlib import Path

from PIL.Image import DecompressionBombWarning

from nextitem.features.pictures import PictureError, decode, read_local

_SIZE = 88, 112  # twice what the page shows, for dense screens


def thumbnail(dataset_path: Path, place: str) -> str | None:
    """A data URL, or None where the picture cannot be read. It is encoded afresh, so it has only the file's pixels."""
    folder = dataset_path if dataset_path.is_dir() else dataset_path.parent
    try:
        with warnings.catch_warnings(action="ignore", category=DecompressionBombWarning):
            picture = decode(read_local(folder, place))
    except PictureError:
        return None
    picture.thumbnail(_SIZE)
    picture.info.clear()  # Pillow would copy a JPEG's comment
    content = BytesIO()
    picture.save(content, "JPEG", quality=70, optimize=True)
    return "data:image/jpeg;base64," + b64encode(content.getvalue()).decode()
