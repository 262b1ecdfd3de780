"""Workbooks. Cells are read as text, like a CSV file's."""

import zipfile
from collections.abc import Mapping, Sequence

import fastexcel
import polars as pl

from nextitem.base.errors import InputError, unknown
from nextitem.datasets.parsing.header_line import HEADER_WITHIN, column_names, header_fit
from nextitem.datasets.parsing.headers import Role
from nextitem.datasets.parsing.limits import check_expansion
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.text import TextFile


def read_workbook(
    file: TextFile, roles: Mapping[str, Role], named: Mapping[str, str], given: Sequence[str]
) -> list[tuple[Sheet, str]]:
    """Each sheet that is not empty, with the place of its header. `given` names the columns where there is none."""
    if zipfile.is_zipfile(file.unpacked):
        with zipfile.ZipFile(file.unpacked) as archive:
            check_expansion(file.unpacked.stat().st_size, sum(each.file_size for each in archive.infolist()), file.name)

    def read_sheet(name: str) -> tuple[Sheet, str] | None:
        grid = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        rows = [[(cell or "").strip() for cell in row] for row in grid.head(HEADER_WITHIN).rows()]
        if not rows:
            return None
        start = 1 + max(range(len(rows)), key=lambda row: header_fit(rows[row], roles, named))
        header = rows[start - 1]
        if len(given) == grid.width and header_fit(header, roles, named)[0] < 2:
            start, header = 0, list(given)
        # A workbook keeps a time of day as a time on the day before its calendar starts.
        frame = grid[start:].select(pl.all().str.strip_prefix("1899-12-31 "))
        if long := [column.name for column in frame if column.str.contains(r"^\d{16,}$").any()]:
            # A number this long has lost digits, and only its type tells it from an id that was stored as text.
            typed = book.load_sheet(name, header_row=None, skip_rows=start).to_polars()
            frame = frame.with_columns(typed[column] for column in long if typed[column].dtype.is_float())
        place = f"{file.name}, sheet {name}, row"
        frame.columns = column_names(header, where := f"{place} {max(1, start)}")
        return Sheet.of(frame, lambda row: f"{place} {start + row + 1}"), where

    try:
        book = fastexcel.read_excel(file.unpacked)
        for name in set(file.settings.sheets) - set(book.sheet_names):
            raise unknown(f"sheet of {file.name}", name, book.sheet_names)
        sheets = [sheet for name in file.settings.sheets or book.sheet_names if (sheet := read_sheet(name))]
    except fastexcel.FastExcelError as error:
        raise InputError(f"{file.name} is not a whole workbook: {str(error).splitlines()[0]}") from None
    if not sheets:
        raise InputError(f"{file.name} is empty.")
    return sheets
