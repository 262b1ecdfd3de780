"""The generated shop in each publisher's raw layout, with the oddities of the real files."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl

from nextitem.datasets.synthetic.shop import TITLE, Shop, ShopSettings, named

_ITEM, _SESSION, _USER, _TIME = map(pl.col, ("item", "session", "user", "time"))
_PURCHASE = pl.col("action") == 2
_NUMBER = pl.int_range(pl.len())


def _write(rows: pl.LazyFrame | pl.DataFrame, path: Path, separator: str = ",", header: bool = False) -> None:
    rows.lazy().sink_csv(path, separator=separator, include_header=header, quote_style="never", mkdir=True)


def _shuffled(events: pl.DataFrame, settings: ShopSettings) -> pl.LazyFrame:
    return events[np.random.default_rng(settings.seed).permutation(len(events))].lazy()


def _one_in(count: int) -> pl.Expr:
    return _NUMBER % count == 1


def write_yoochoose(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    """No header; grouped by session, with sessions out of time order; categories that are text."""
    spread = _SESSION.cast(pl.Int64) * 2654435761 % 2**32
    labelled = shop.events.with_columns(leaf=shop.items["leaf"].gather(shop.events["item"]))
    events = labelled.sort(spread % 16, maintain_order=True).lazy().with_row_index("row")
    time = (_TIME + pl.duration(milliseconds=spread % 1000)).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
    common = _SESSION + 1, time, _ITEM + 214_500_000
    kinds = [pl.lit("0"), pl.lit("S"), (_ITEM % 50 + 2_053_060_000).cast(pl.String)]
    category = pl.coalesce(
        *(pl.when(pl.col("row") % 7 == n).then(kind) for n, kind in enumerate(kinds)), pl.col("leaf") % 12 + 1
    )
    _write(events.select(*common, category=category), folder / "yoochoose-clicks.dat")
    buys = events.filter(_PURCHASE & (pl.col("row") % 3 == 0))
    _write(buys.select(*common, price=_ITEM % 90 * 104, quantity=1), folder / "yoochoose-buys.dat")


def write_diginetica(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    """Semicolons; NA for a user; rows out of `timeframe` order; a `timeframe` past 32 bits."""
    events = shop.events.select(
        "action",
        sessionId=_SESSION + 1,
        userId=pl.when(_USER % 3 == 0).then(_USER.cast(pl.String)).otherwise(pl.lit("NA")),
        itemId=_ITEM + 1,
        timeframe=(_TIME - _TIME.first().over("session")).dt.total_milliseconds() + 950,
        eventdate=_TIME.first().over("session").dt.date(),
    )
    views = _shuffled(events, settings).sort("sessionId", maintain_order=True).drop("action")
    _write(views, folder / "train-item-views.csv", ";", header=True)
    late = pl.col("timeframe") + _one_in(50).cast(pl.Int64) * 2**31
    purchases = events.filter(_PURCHASE).select(
        "sessionId", "userId", late, "eventdate", ordernumber=_NUMBER, itemId="itemId"
    )
    _write(purchases, folder / "train-purchases.csv", ";", header=True)
    items = shop.items.with_columns(itemId=_ITEM + 1)
    _write(items.select("itemId", categoryId="leaf"), folder / "product-categories.csv", ";", header=True)
    tokens = pl.format("{},{}", "style", _ITEM % 97 + 100).alias("product.name.tokens")
    _write(
        items.select("itemId", (pl.col("brand") % 12).alias("pricelog2"), tokens), folder / "products.csv", ";", True
    )


def write_kkbox(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    """No clock; blank and `null` tabs; `3.0` for `3`; stray spaces; an open quote; missing songs."""

    def hashed(kind: str, count: int) -> pl.Expr:
        ids = pl.Series([b64encode(sha256(f"{kind}{number}".encode()).digest()).decode() for number in range(count)])
        return pl.lit(ids).gather(pl.col(kind))

    song = hashed("item", len(shop.items)).alias("song_id")
    tab = (
        pl.when(_one_in(400))
        .then(pl.lit("null"))
        .when(~_one_in(301))
        .then(named("action", ("my library", "discover", "search")))
    )
    plays = shop.events.sort("time", maintain_order=True).select(
        hashed("user", settings.users).alias("msno"),
        song,
        source_system_tab=tab,
        source_screen_name=pl.lit("Local playlist more"),
        source_type=pl.lit("local-playlist"),
        target=_NUMBER % 2,
    )
    _write(plays, folder / "train.csv", header=True)
    songs = shop.items.filter(~_one_in(100)).select(
        song,
        song_length=_ITEM % 1000 + 180_000,
        genre_ids=pl.format("{}|{}", pl.col("leaf") % 190, pl.col("look") + 400),
        artist_name=pl.format("歌手 {}", "brand"),
        composer=pl.format('"Writer ""{}""|  Arranger {}"', "style", "look"),
        lyricist=None,
        language=named("style", ("3", "3.0", "52.0", "-1.0")),
    )
    _write(songs, folder / "songs.csv", header=True)
    name = pl.when(_one_in(5000)).then(pl.format('"{}', TITLE)).otherwise(pl.format("我們 {}", TITLE))
    isrc = pl.when(~_one_in(17)).then(pl.format("TWUM7{}00043", named("look", ("98", "05", "12", "16"))))
    _write(shop.items.select(song, name=name, isrc=isrc), folder / "song_extra_info.csv", header=True)


def write_jdata(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    """Not sorted; some times end in `.0`; one row in a hundred is there twice."""
    events = _shuffled(pl.concat([shop.events, shop.events.gather_every(100)]), settings)
    actions = events.select(
        user_id=_USER + 1,
        sku_id=_ITEM + 1,
        action_time=_TIME.dt.strftime("%Y-%m-%d %H:%M:%S") + named("user", (".0", "")),
        module_id=_SESSION % 9_000_000,
        type=pl.when(_PURCHASE).then(_ITEM % 3 + 2).otherwise(pl.col("action") * 4 + 1),
    )
    _write(actions, folder / "jdata_action.csv", header=True)
    market_time = pl.format("{}-07-02 11:19:04.0", pl.col("look") % 5 + 2013)
    products = shop.items.select(sku_id=_ITEM + 1, brand="brand", shop_id="style", cate="leaf", market_time=market_time)
    _write(products, folder / "jdata_product.csv", header=True)


def write_movielens(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    """As the 10M release: `::`, UTF-8, half stars, equal times, and each user's rows in the order of the film ids."""
    ratings = shop.events.unique(["user", "item"], keep="first").sort("user", "item")
    stars = named("item", ("5", "3.5", "4", "2", "4.5", "3", "0.5"))
    lines = pl.format("{}::{}::{}::{}", _USER + 1, _ITEM + 1, stars, _TIME.dt.epoch("s") // 60 * 60)
    _write(ratings.lazy().select(lines), folder / "ratings.dat")
    genre = named("leaf", ("Action", "Children's", "Drama", "Film-Noir", "Sci-Fi"))
    films = pl.format('{}::"Amélie": {}, The ({})::{}|Comedy', _ITEM + 1, TITLE, pl.col("brand") % 60 + 1950, genre)
    _write(shop.items.select(films), folder / "movies.dat")


def write_mind(shop: Shop, settings: ShopSettings, folder: Path) -> None:
    """No quoting; 12-hour times; histories that repeat or are empty; vectors that end in a tab, and some that lack.

    A session's first two events are the clicks of one impression. The rest of a user's first session is the history.
    """
    news = pl.format("N{}", _ITEM + 1)
    sessions = shop.events.group_by("session", maintain_order=True).agg(
        _USER.first(), _TIME.first(), _ITEM.first(), news=news
    )
    earlier = pl.col("news").list.slice(2)
    histories = sessions.unique("user", keep="first").select(
        "user", history=pl.when(earlier.list.len() > 0).then(earlier.list.join(" "))
    )
    clicked = pl.col("news").list.head(1 + _SESSION % 2).list.join("-1 ") + "-1"
    edition = _ITEM - _ITEM % settings.items
    unclicked = [pl.format("N{}-0", edition + (_ITEM + step * 7) % settings.items + 1) for step in range(1, 37)]
    impressions = (
        _shuffled(sessions, settings)
        .join(histories.lazy(), "user", "left", maintain_order="left")
        .select(
            _SESSION + 1,
            pl.format("U{}", "user").alias("user"),
            _TIME.dt.strftime("%-m/%-d/%Y %-I:%M:%S %p"),
            "history",
            impressions=pl.concat_str(*unclicked[:9], clicked, *unclicked[9:], separator=" "),
        )
    )
    folder = folder / "MINDsmall_train"
    _write(impressions, folder / "behaviors.tsv", "\t")
    entity = (
        pl.lit('[{"Label": "A name", "Type": "P", "WikidataId": "Q') + pl.col("brand").cast(pl.String) + pl.lit('"}]')
    )
    articles = shop.items.select(
        news,
        category=pl.format("section{}", pl.col("leaf") % 17),
        subcategory=pl.format("topic{}", "leaf"),
        title=pl.when(_one_in(70)).then(pl.format('"{}', TITLE)).otherwise(TITLE),
        abstract=pl.when(~_one_in(20)).then(pl.format('"Yes," says the {}.', TITLE)),
        url=pl.format("https://example.com/{}.html", "item"),
        title_entities=entity,
        abstract_entities=pl.lit("[]"),
    )
    _write(articles, folder / "news.tsv", "\t")
    random = np.random.default_rng(settings.seed)
    entities = [f"Q{brand}" for brand in shop.items["brand"].unique().sort()[1:]]
    for kind, names in ("entity", entities), ("relation", ["P31", "P21"]):
        values = pl.DataFrame(random.normal(0, 0.1, (len(names), 100)).round(6))
        _write(values.select(pl.Series("name", names), pl.all(), end=None), folder / f"{kind}_embedding.vec", "\t")
