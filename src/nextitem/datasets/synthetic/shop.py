"""A generated shop in which every kind of input carries a signal of its own."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from nextitem.base.settings import Need, Settings
from nextitem.data.arrays import offsets_of, owners_of

ACTIONS = ("view", "cart", "purchase")
START = datetime(2024, 1, 1)
LOOKS, STYLES = 24, 24  # the kinds of picture, and the words in titles, that shoppers stay with


class ShopSettings(Settings):
    sessions: PositiveInt = 6000
    items: int = Field(600, ge=20)
    users: PositiveInt = 1500
    mean_length: float = Field(6, ge=2)
    days: PositiveInt = 60
    seed: NonNegativeInt = 0
    pictures: bool = True
    editions: PositiveInt = 1  # as with news, the catalogue is replaced this often by new items with the same traits
    taste: float = Field(0, ge=0, le=1)  # the share of the events that go to the user's own favourite leaf category

    # How often the next item follows from each cause, relative to the others.
    order: NonNegativeFloat = 3  # the last item's own successor
    action: NonNegativeFloat = 3  # after a cart or a purchase only: the last item's accessory
    taxonomy: NonNegativeFloat = 1  # the same leaf category
    attribute: NonNegativeFloat = 1  # the same brand
    text: NonNegativeFloat = 1  # the same style word in the title
    image: NonNegativeFloat = 1  # the same colour and shape in the picture
    repeat: NonNegativeFloat = 0.5  # an earlier item of the session
    noise: float = Field(0.5, gt=0)  # any item, by popularity

    def layout_needs(self, layout: str) -> list[Need]:
        """Not every layout has a place for all that is generated."""
        return [
            Need(("pictures",), "`format: table`, since no other has pictures", layout == "table"),
            Need(("users",), "a format with users, or a `taste` above 0", layout != "yoochoose" or self.taste > 0),
        ]


@dataclass(frozen=True)
class Shop:
    events: pl.DataFrame  # session, user, item, action (all integers) and time; by session, oldest first
    items: pl.DataFrame  # item, leaf, brand, style, look, successor, accessory


def generate(settings: ShopSettings) -> Shop:
    random, count = np.random.default_rng(settings.seed), settings.items
    groups = {"leaf": max(4, count // 20), "brand": max(4, count // 20), "style": STYLES, "look": LOOKS}
    # Each trait is dealt out by itself, so that none tells anything about another.
    traits = {name: random.permutation(count) % min(size, count) for name, size in groups.items()}
    popularity = np.cumsum(random.permutation(np.arange(1, count + 1) ** -0.7))

    def popular(size: int) -> np.ndarray:
        return np.searchsorted(popularity, random.random(size) * popularity[-1])

    traits |= {"successor": popular(count), "accessory": random.permutation(count)}

    lengths = 1 + random.geometric(1 / (settings.mean_length - 1), settings.sessions)
    offsets = offsets_of(lengths)
    actions = random.choice(len(ACTIONS), offsets[-1], p=[0.7, 0.2, 0.1]).astype(np.int8)
    items = np.zeros(offsets[-1], np.int32)

    members = {name: np.argsort(traits[name], kind="stable") for name in groups}

    def alike(name: str, last: np.ndarray) -> np.ndarray:
        bounds, group = offsets_of(np.bincount(traits[name])), traits[name][last]
        return members[name][random.integers(bounds[group], bounds[group + 1])]

    # The accessory comes last, so that a view can rule it out by drawing below it.
    weights = [settings.noise, settings.repeat, settings.order, settings.taxonomy, settings.attribute, settings.text]
    reach = np.cumsum([*weights, settings.image, settings.action])
    items[offsets[:-1]] = popular(settings.sessions)
    running = np.arange(settings.sessions)
    for step in range(1, lengths.max()):
        running = running[lengths[running] > step]
        now = offsets[running] + step
        last = items[now - 1]
        cause = np.searchsorted(reach, random.random(len(now)) * np.where(actions[now - 1], reach[-1], reach[-2]))
        options = [popular(len(now)), items[now - random.integers(1, step + 1, len(now))], traits["successor"][last]]
        items[now] = np.choose(cause, [*options, *(alike(name, last) for name in groups), traits["accessory"][last]])

    sessions = owners_of(offsets)
    elapsed = np.cumsum(random.integers(5, 120, len(items)))
    opened = np.sort(random.integers(settings.days * 86400, size=settings.sessions)) - elapsed[offsets[:-1]]
    users = random.integers(settings.users, size=settings.sessions, dtype=np.int32)[sessions]
    if settings.taste:
        loyal = random.random(len(items)) < settings.taste
        items[loyal] = alike("leaf", random.integers(count, size=settings.users)[users[loyal]])
    items += (sessions.astype(np.int64) * settings.editions // settings.sessions * count).astype(np.int32)
    catalogue = pl.concat([pl.DataFrame(traits)] * settings.editions)
    events = pl.DataFrame({"session": sessions, "user": users, "item": items, "action": actions})
    time = pl.lit(START) + pl.duration(seconds=pl.lit(pl.Series(opened[sessions] + elapsed)))
    return Shop(
        events.with_columns(time=time), catalogue.select(pl.int_range(pl.len(), dtype=pl.Int32).alias("item"), pl.all())
    )


def named(codes: str, names: tuple[str, ...]) -> pl.Expr:
    """The name of each code; codes past the end start again."""
    return pl.lit(pl.Series(names)).gather(pl.col(codes) % len(names))


_STYLES = (
    "rustic modern vintage tropical nordic floral marine urban alpine desert royal sporty "
    "gothic cosy formal festive electric wooden woollen leather copper bamboo marble velvet"
)
_THINGS = ("lamp", "mug", "chair", "bag", "clock", "rug", "vase")
TITLE = pl.format("{} {} no. {}", named("style", tuple(_STYLES.split())), named("item", _THINGS), "item")
TAXONOMY = pl.format("department {} > aisle {} > shelf {}", pl.col("leaf") // 9, pl.col("leaf") // 3, "leaf")
