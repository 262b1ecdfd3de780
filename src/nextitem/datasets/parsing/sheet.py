"""Rows that remember where they came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from nextitem.base.errors import InputError

ROW, FILE = "\0row", "\0file"  # no header can hold these names

Locator = Callable[[int], str]


@dataclass(frozen=True)
class Sheet:
    frame: pl.DataFrame
    locators: Sequence[Locator]  # for each file, from a row's number to "file, line n"

    @classmethod
    def of(cls, frame: pl.DataFrame, locator: Locator, first_row: int = 0) -> Sheet:
        return cls(frame.with_row_index(ROW, first_row).with_columns(pl.lit(0, pl.UInt32).alias(FILE)), [locator])

    @classmethod
    def stack(cls, sheets: Sequence[Sheet]) -> Sheet:
        """Sheets from one file each, as one."""
        frames = [sheet.frame.with_columns(pl.col(FILE) + number) for number, sheet in enumerate(sheets)]
        return cls(pl.concat(frames, how="diagonal_relaxed"), [sheet.locators[0] for sheet in sheets])

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (ROW, FILE)]

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, column: str) -> pl.Series:
        return self.frame[column]

    def select(self, columns: Sequence[str]) -> Sheet:
        return replace(self, frame=self.frame.select(ROW, FILE, *columns))

    def filter(self, condition: pl.Expr | pl.Series) -> Sheet:
        return replace(self, frame=self.frame.filter(condition))

    def with_columns(self, *columns: pl.Expr | pl.Series) -> Sheet:
        return replace(self, frame=self.frame.with_columns(*columns))

    def refuse(self, faulty: pl.Series, column: str, complaint: str) -> None:
        """Stop at the first faulty row, if there is one."""
        if faulty.any():
            row = self.frame.row(faulty.arg_true()[0], named=True)
            value = "is empty" if row[column] is None else f"{str(row[column])[:80]!r} {complaint}"
            raise InputError(f"{self.locators[row[FILE]](row[ROW])}: {column} {value}.")

    def required(self, column: str) -> pl.Series:
        self.refuse(self[column].is_null(), column, "is empty")
        return self[column]

    def parsed(self, column: str, parse: Callable[[pl.Series], pl.Series], what: str) -> pl.Series:
        """A column in which every value must be there and be readable."""
        values = parse(self[column])
        self.refuse(values.is_null(), column, f"is not {what}")
        return values

    def number(self, column: str, dtype: type[pl.DataType] = pl.Int64) -> pl.Series:
        return self.parsed(column, lambda text: text.cast(dtype, strict=False), "a number")

    def time(self, column: str, pattern: str) -> pl.Series:
        def parse(text: pl.Series) -> pl.Series:
            return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)

        return self.parsed(column, parse, f"a time of the form {pattern}")
