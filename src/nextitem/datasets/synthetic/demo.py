"""The generated shop in the `table` format, pictures included."""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image, ImageDraw

from nextitem.datasets.synthetic.shop import ACTIONS, TAXONOMY, TITLE, Shop, ShopSettings, named

_COLOURS = ("crimson", "darkorange", "gold", "forestgreen", "turquoise", "royalblue", "purple", "black")
_CORNERS = (3, 4, 32)
_SIDE = 64


def write_demo(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    item = pl.format("p{}", "item").alias("item")
    who = {"session": pl.format("s{}", "session"), "user": pl.format("u{}", "user")}
    events = shop.events.lazy().with_columns(item, **who, action=named("action", ACTIONS))
    events.sink_csv(folder / "events.csv", datetime_format="%Y-%m-%dT%H:%M:%S")
    items = shop.items.select(item, title=TITLE, brand=pl.format("brand {}", "brand"), category=TAXONOMY)
    items.write_csv(folder / "items.csv")
    if settings.pictures:
        (folder / "images").mkdir()
        random = np.random.default_rng(settings.seed)
        for name, look in zip(items["item"], shop.items["look"], strict=True):
            _picture(look, random).save(folder / "images" / f"{name}.png")


def _picture(look: int, random: np.random.Generator) -> Image.Image:
    """The look decides colour and shape. Place, size and tilt are noise."""
    picture = Image.new("RGB", (_SIDE, _SIDE), "white")
    x, y, radius, tilt = random.integers([26, 26, 16, 0], [38, 38, 26, 30]).tolist()
    corners, colour = _CORNERS[look // len(_COLOURS)], _COLOURS[look % len(_COLOURS)]
    ImageDraw.Draw(picture).regular_polygon((x, y, radius), corners, tilt, colour)
    return picture
