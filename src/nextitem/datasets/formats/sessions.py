"""A session per line, already cut into train.txt and test.txt."""

import re

import polars as pl

from nextitem.base.errors import InputError
from nextitem.data.split import TEST, TRAIN, VALID
from nextitem.datasets.formats import Format
from nextitem.datasets.parsing.headers import EVENT_ROLES, count_roles
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.tables import Tables


def read_lines(file: TextFile) -> pl.Series:
    """The ids on each line."""
    return pl.Series("item", file.lines(), pl.String).str.extract_all(r"\S+")


def has_header(file: TextFile) -> bool:
    """Whether this is a table, with a row for each event."""
    return count_roles(re.split(r"[\s,;|]+", next(file.lines(), ""))[:100], EVENT_ROLES, {}) > 1


def read(source: Source) -> Tables:
    parts = []
    source.applied.add("encoding")
    for name, part in ("train", TRAIN), ("valid", VALID), ("test", TEST):
        if (file := source.optional(f"{name}.txt")) is None:
            continue
        lines = read_lines(file).to_frame().with_row_index("line", 1).filter(pl.col("item").list.len() > 0)
        if lines.is_empty():
            raise InputError(f"{file.name} is empty.")
        is_delimited = (lines["item"].list.len() == 1) & lines["item"].list.first().str.contains("[,;|]")
        if has_header(file) or is_delimited.sum() * 2 > len(lines):
            raise InputError(
                f"{file.name}, line 1: this is a table, but the sessions format has a session on each line, with "
                "spaces between its ids. Use --format table, or `format: table` in params.yaml."
            )
        source.count(file, len(lines))
        session = pl.format("{}:{}", pl.lit(name), "line")
        parts.append(lines.select("item", session=session, part=pl.lit(part, pl.Int8)).explode("item"))
    return Tables(pl.concat(parts))


FORMAT = Format(read, required=("train.txt", "test.txt"), optional=("valid.txt",), split={"protocol": "given"})
