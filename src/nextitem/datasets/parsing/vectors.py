"""Columns in which each cell is a vector, such as an embedding that the user has made elsewhere."""

import numpy as np
import polars as pl

from nextitem.datasets.parsing.sheet import Sheet

_SAMPLE = 100  # cells
_LEAST_WIDTH = 4
_FLOATS = pl.List(pl.Float32)


def holds_vectors(values: pl.Series) -> bool:
    """Lists of one length, of numbers that have fractions and seldom recur. Lists of sizes or of codes are labels."""
    cells = _numbers(values.drop_nulls().head(_SAMPLE))
    widths = np.bincount(cells.list.len().to_numpy(), minlength=1)
    if widths.argmax() < _LEAST_WIDTH or widths.max() < 0.8 * widths[1:].sum():
        return False
    numbers = cells.explode()
    are_varied = numbers.n_unique() > min(len(numbers) / 2, _SAMPLE)
    return numbers.null_count() * 10 < len(numbers) and are_varied and bool((numbers % 1 != 0).any())


def read_vector_column(sheet: Sheet, column: str) -> pl.Series:
    """An empty list, or one of NaN alone, is a missing vector."""
    cells = _numbers(sheet[column])
    finite = cells.list.eval(pl.element().is_finite()).list.sum()
    is_missing = cells.list.eval(pl.element().is_nan().fill_null(False)).list.all()
    width = cells.filter(~is_missing).list.len().mode().max()
    is_whole = (finite == width) & (cells.list.len() == width)
    sheet.refuse((~is_missing & ~is_whole).fill_null(False), column, f"is not {width!s} numbers, as the others are")
    return pl.select(pl.when(is_whole).then(cells)).to_series()


def _numbers(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        values = values.str.extract_all(r"[^\s,;|\[\](){}]+")
    elif not isinstance(values.dtype, pl.List | pl.Array) or values.dtype.inner.is_nested():
        return pl.Series(dtype=_FLOATS)
    return values.cast(_FLOATS, strict=False)
