"""GroupLens' MovieLens: 100K, 1M, 10M, and the CSV releases (latest-small, 20M, 25M, 32M). Tags are never read."""

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows, read_item_rows, read_rows, with_header
from nextitem.datasets.items import attributes, several, single
from nextitem.datasets.parsing.delimited import WHOLE_LINES, Delimited
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.tables import Tables

_RATINGS = ["userId", "movieId", "rating", "timestamp"]
_GENRES_100K = (
    "Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical Mystery "
    "Romance Sci-Fi Thriller War Western"
)
_FIRST_RATING = 789_000_000  # January 1995


def read(source: Source) -> Tables:
    file = source.one("u.data", "ratings.dat", "ratings.csv")
    name = file.path.name.lower()
    if name.startswith("u.data"):
        layout = Delimited(file, _RATINGS, "\t")
        films, read_films = source.optional("u.item", encoding="latin-1"), _films_100k
    elif name.startswith("ratings.dat"):
        layout = Delimited(file, ["userId", "_1", "movieId", "_2", "rating", "_3", "timestamp"], ":")
        encoding = "latin-1" if source.all("users.dat") else "utf-8"  # 1M has users.dat, and 10M has none
        films, read_films = source.optional("movies.dat", encoding=encoding), _films_dat
    else:
        layout, films, read_films = with_header(file, _RATINGS), source.optional("movies.csv"), _films_csv
    return Tables(read_event_rows(source, layout, _ratings), [_described(read_films(source, films))] if films else [])


def _ratings(sheet: Sheet) -> pl.DataFrame:
    seconds = sheet.number("timestamp")
    sheet.refuse(seconds < _FIRST_RATING, "timestamp", "is before MovieLens began, as if the line were cut off")
    user, item = sheet.required("userId"), sheet.required("movieId")
    return pl.select(user=user, item=item, time=pl.from_epoch(seconds), rating=sheet.number("rating", pl.Float32))


def _films_100k(source: Source, file: TextFile) -> pl.DataFrame:
    genres = _GENRES_100K.split()
    layout = Delimited(file, ["movieId", "title", "released", "on video", "address", "unknown", *genres], "|")
    flagged = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in genres]
    listed = pl.concat_str(flagged, separator="|", ignore_nulls=True)
    return read_item_rows(source, layout, "movieId").with_columns(genres=listed)


def _films_dat(source: Source, file: TextFile) -> pl.DataFrame:
    def convert(sheet: Sheet) -> pl.DataFrame:
        films = sheet["line"].str.extract_groups(r"^(?<movieId>\d+)::(?<title>.*)::(?<genres>.*)$").struct.unnest()
        sheet.refuse(films["movieId"].is_null(), "line", "is not of the form id::title::genres")
        return films

    return read_rows(source, Delimited(file, ["line"], WHOLE_LINES), convert)


def _films_csv(source: Source, file: TextFile) -> pl.DataFrame:
    return read_item_rows(source, with_header(file, ["movieId", "title", "genres"], quoted=True), "movieId")


def _described(films: pl.DataFrame) -> pl.DataFrame:
    title, genres = pl.col("title").str.strip_chars(), several(pl.col("genres").replace("(no genres listed)", ""))
    described = attributes(genre=genres, year=single(title.str.extract(r"\((\d{4})\)[^()]*(?:\(V\))?$")))
    return films.select(*described, item="movieId", title=title, text=title, taxonomy=genres.list.head(1))


FORMAT = Format(
    read,
    required=("ratings.csv|ratings.dat|u.data",),
    optional=("movies.csv|movies.dat|u.item", "users.dat"),
    page="https://grouplens.org/datasets/movielens/",
    offers=("graph", "text"),
    split={"protocol": "held-out-users", "min_item_count": 5, "filter_first": True},
)
