"""Ids as the cells of CSV lists."""

from collections.abc import Iterable

from nextitem.base.console import notes
from nextitem.base.errors import some
from nextitem.base.escapes import escape_controls, guard_formula


def changed_cells(ids: Iterable[str], printed: bool) -> dict[str, str]:
    """The cell for each id that cannot be written as it is, with a warning that names them.

    Lists that are `printed` may reach a terminal, if only through a pipe, so their control characters are escaped.
    """
    cells = {}
    guarded = {}
    escaped = {}
    for text in ids:
        cell = guard_formula(text)
        if cell != text:
            cells[text] = guarded[text] = cell
        if printed and (visible := escape_controls(cell)) != cell:
            cells[text] = escaped[text] = visible
    if guarded:
        notes.warning(
            "A spreadsheet would run these ids as formulas, so the CSV has an apostrophe before each: %s. "
            "Parquet keeps ids exact.",
            some(sorted(guarded), 3),
        )
    if escaped:
        notes.warning(
            "The control characters in these ids are printed as escapes: %s. A file from --output keeps them.",
            some(sorted(escaped), 3),
        )
    return cells
