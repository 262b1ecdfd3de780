"""The generated shop holds the signals that it claims."""

import polars as pl
import pytest

from nextitem.datasets.synthetic.shop import ShopSettings, generate

TRAITS = {"taxonomy": "leaf", "attribute": "brand", "text": "style", "image": "look"}


def strength(signal, **dials):
    shop = generate(ShopSettings(sessions=3000, **dials))
    events = shop.events.join(shop.items, "item", maintain_order="left")
    following = {"order": pl.col("successor"), "action": pl.col("accessory")}
    if signal in following:
        holds = following[signal] == pl.col("item").shift(-1).over("session")
    else:
        holds = pl.col(TRAITS[signal]) == pl.col(TRAITS[signal]).shift(-1).over("session")
    return events.select(holds.mean()).item()


@pytest.mark.parametrize("signal", ["order", "action", *TRAITS])
def test_each_dial_plants_its_signal(signal):
    assert strength(signal) > strength(signal, **{signal: 0}) + 0.05


def test_pictures_titles_and_three_levels(shop):
    items = pl.read_parquet(shop / "tables" / "items.parquet")
    assert (items["taxonomy"].list.len() == 3).all()
    assert items["title"].n_unique() == len(items) == 200
    assert all((shop / "raw" / image).is_file() for image in items["image"])
