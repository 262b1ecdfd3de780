"""A session per line, already cut into train.txt and test.txt."""

import polars as pl

from nextitem.core.errors import InputError
from nextitem.core.split import TEST, TRAIN
from nextitem.datasets.formats import Format
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.tables import Tables


def read_lines(file: TextFile) -> pl.Series:
    """The ids on each line."""
    return pl.Series("item", file.lines(), pl.String).str.extract_all(r"\S+")


def read(source: Source) -> Tables:
    parts = []
    for name, part in ("train", TRAIN), ("test", TEST):
        file = source.one(f"{name}.txt")
        lines = read_lines(file).to_frame().with_row_index("line", 1).filter(pl.col("item").list.len() > 0)
        if lines.is_empty():
            raise InputError(f"{file.name} is empty.")
        source.count(file, len(lines))
        session = pl.format("{}:{}", pl.lit(name), "line")
        parts.append(lines.select("item", session=session, part=pl.lit(part, pl.Int8)).explode("item"))
    return Tables(pl.concat(parts))


FORMAT = Format(read, required=("train.txt", "test.txt"), split={"protocol": "given"})
