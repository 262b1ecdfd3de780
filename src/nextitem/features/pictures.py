"""From the bytes of a picture to the pixels that a person would see."""

import os
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

SIDE, _SHORT_SIDE = 224, 256  # what ResNet-50 was trained on: the middle of a resized picture
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_MAX_PIXELS = 30_000_000  # a file of a few kilobytes can hold far more, and decoding takes up to 16 bytes for each


class PictureError(Exception):
    """Why an item has no picture."""


def read_local(folder: Path, place: str) -> bytes:
    """The file that `place` names in the dataset's folder.

    A catalogue's paths may come from strangers, so none may lead out. Links in the folder are its owner's, and may.
    """
    resolved = folder.resolve()
    path = Path(os.path.normpath(resolved / place))
    if not (path.is_relative_to(resolved) or path.is_relative_to(folder.absolute())):
        raise PictureError("its path leads out of the dataset's folder")
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (Path's raises on too long a name)
        raise PictureError("no readable file")
    return path.read_bytes()


def decode(content: bytes) -> Image.Image:
    """Upright RGB, with white behind whatever is transparent."""
    try:
        picture: Image.Image = Image.open(BytesIO(content), formats=_FORMATS)
        # Only the header has been read so far. A progressive JPEG takes memory for its full size at any scale.
        if picture.info.get("progressive") and picture.width * picture.height > 2 * _MAX_PIXELS:
            raise Image.DecompressionBombError
        picture.draft(None, (2 * _SHORT_SIDE, 2 * _SHORT_SIDE))  # a large JPEG decodes far faster at a smaller scale
        if picture.width * picture.height > _MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I;16"):  # converting would clip, not scale
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        return picture.convert("RGB")
    except Image.DecompressionBombError:
        raise PictureError("too many pixels") from None
    except Exception:  # each decoder has errors of its own
        raise PictureError("not a whole picture") from None


def middle(picture: Image.Image) -> np.ndarray:
    """[SIDE, SIDE, 3] bytes. Only that part is resized, so an extremely long picture costs no more."""
    low, high = [], []
    for size in picture.size:
        resized = _SHORT_SIDE * size // min(picture.size)
        margin = round((resized - SIDE) / 2)
        low.append(margin * size / resized)
        high.append((margin + SIDE) * size / resized)
    return np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (low[0], low[1], high[0], high[1])))
