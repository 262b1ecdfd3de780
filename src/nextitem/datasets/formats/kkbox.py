"""KKBOX, from the WSDM Cup 2018."""

from dataclasses import replace

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows, read_rows, with_header
from nextitem.datasets.items import attributes, several, single
from nextitem.datasets.parsing.delimited import WHOLE_LINES
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.values import without_missing
from nextitem.datasets.tables import Tables

_QUOTED = r'"(?:[^"]|"")*"'


def read(source: Source) -> Tables:
    def plays(sheet: Sheet) -> pl.DataFrame:
        action = without_missing(sheet["source_system_tab"]).str.to_lowercase().cast(pl.Categorical)
        return pl.select(user=sheet.required("msno"), item=sheet.required("song_id"), action=action)

    layout = with_header(source.one("train.csv"), ["msno", "song_id", "source_system_tab"])
    tables = Tables(read_event_rows(source, layout, plays))
    # `target` says whether the song was played again later, so it must never be an input.
    source.unused_columns += [name for name in layout.columns if name not in ("msno", "song_id", "source_system_tab")]

    if file := source.optional("songs.csv"):
        lists = {"artist": "artist_name", "genre": "genre_ids", "composer": "composer", "lyricist": "lyricist"}
        language = single(pl.col("language").str.strip_suffix(".0").replace("-1", None))
        described = attributes(**{name: several(pl.col(column)) for name, column in lists.items()}, language=language)
        taxonomy = several(pl.col("genre_ids")).list.head(1).alias("taxonomy")
        tables.items.append(_songs(source, file, [*lists.values(), "language"], [*described, taxonomy]))
        source.unused_columns.append("song_length")
    if file := source.optional("song_extra_info.csv"):
        digits = pl.col("isrc").str.slice(5, 2).cast(pl.Int16, strict=False)  # the data ends in 2017
        year = single((digits + pl.when(digits > 17).then(1900).otherwise(2000)).cast(pl.String))
        names = [pl.col("name").alias("title"), pl.col("name").alias("text")]
        tables.items.append(_songs(source, file, ["name", "isrc"], [*names, *attributes(year=year)]))
    return tables


def _songs(source: Source, file: TextFile, needed: list[str], columns: list[pl.Expr]) -> pl.DataFrame:
    """A line is a row. Some names open a quote and never close it, so a CSV reader would swallow later rows."""
    layout = with_header(file, ["song_id", *needed])
    line = pl.col("line")
    quoted_line = pl.when(line.str.contains('"', literal=True)).then(line + ",")
    with_quotes = quoted_line.str.extract_all(f"(?:{_QUOTED}|[^,]*),")
    field = pl.element().str.strip_suffix(",")
    unquoted = field.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    cleaned = with_quotes.list.eval(pl.when(field.str.contains(f"^{_QUOTED}$")).then(unquoted).otherwise(field))

    def convert(sheet: Sheet) -> pl.DataFrame:
        fields = sheet.frame.select(pl.coalesce(cleaned, line.str.split(","))).to_series()
        sheet.refuse(fields.list.len() != len(layout.columns), "line", f"does not have {len(layout.columns)} fields")
        frame = pl.DataFrame({name: fields.list.get(place) for place, name in enumerate(layout.columns)})
        return frame.select(pl.when(pl.all() != "").then(pl.all())).select(pl.col("song_id").alias("item"), *columns)

    return read_rows(source, replace(layout, columns=["line"], delimiter=WHOLE_LINES), convert)


FORMAT = Format(
    read,
    required=("train.csv",),
    optional=("songs.csv", "song_extra_info.csv"),
    page="https://www.kaggle.com/c/kkbox-music-recommendation-challenge/data",
    offers=("graph", "text", "actions"),
    sessionize={"row_gap": 2000},
    split={"protocol": "standard", "min_item_count": 3},
)
