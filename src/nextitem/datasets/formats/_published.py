"""What the readers of publishers' files share."""

from collections.abc import Callable, Sequence

import polars as pl

from nextitem.base.errors import InputError, some
from nextitem.datasets.parsing.delimited import Delimited
from nextitem.datasets.parsing.headers import plain
from nextitem.datasets.parsing.limits import check_columns
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.row_filters import filter_rows


def with_header(file: TextFile, expected: Sequence[str], delimiter: str = ",", quoted: bool = False) -> Delimited:
    """Columns may come in any order, and `sessionId` may be spelt `session_id`."""
    header = next(file.lines(), None)
    if header is None:
        raise InputError(f"{file.name} is empty.")
    spellings = {plain(name): name for name in expected}
    columns = [spellings.get(plain(name), name) for name in header.strip().split(delimiter)]
    check_columns(len(columns), where := f"{file.name}, line 1")
    if absent := [name for name in expected if name not in columns]:
        raise InputError(f"{where}: there is no column {some(absent)} in the header {header.strip()[:200]!r}.")
    return Delimited(file, columns, delimiter, skip_lines=1, quoting="usual" if quoted else "none")


def read_rows(source: Source, layout: Delimited, convert: Callable[[Sheet], pl.DataFrame]) -> pl.DataFrame:
    """Convert the file a batch at a time, and count its rows."""
    source.applied.add("encoding")

    def counted(sheet: Sheet) -> pl.DataFrame:
        source.count(layout.file, len(sheet))
        return convert(sheet)

    return layout.convert(counted)


def read_event_rows(source: Source, layout: Delimited, convert: Callable[[Sheet], pl.DataFrame]) -> pl.DataFrame:
    """The same for a file of events, to which the row filters apply."""
    return read_rows(source, layout, lambda sheet: convert(filter_rows(source, sheet)))


def read_item_rows(source: Source, layout: Delimited, id_column: str) -> pl.DataFrame:
    """A file that describes items, as text, with their ids in `item`."""
    return read_rows(source, layout, lambda sheet: sheet.frame.with_columns(item=sheet.required(id_column)))
