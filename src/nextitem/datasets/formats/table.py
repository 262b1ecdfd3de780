"""A user's own log."""

from collections.abc import Iterator
from itertools import count

import polars as pl

from nextitem.base.errors import InputError
from nextitem.datasets.agreement import combine
from nextitem.datasets.agreement.date_orders import EventSheet, with_date_orders
from nextitem.datasets.event_files import LEAVE_OUT, event_files
from nextitem.datasets.event_items import tables_of
from nextitem.datasets.events import EventRows, find_roles, named_roles, read_events
from nextitem.datasets.formats import Format
from nextitem.datasets.parsing.headers import EVENT_ROLES, candidates
from nextitem.datasets.parsing.nested import flattened, one_row_per_event
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.user_file import read_user_file
from nextitem.datasets.tables import Tables

_OTHER_SHEETS = "If it holds no events, name the sheets that do in columns.sheets."


def read(source: Source) -> Tables:
    return tables_of(source, combine(source, read_files(source)))


def read_files(source: Source) -> list[tuple[EventRows, str]]:
    """The events of each file, or of each sheet of a workbook, with the place of its header."""
    found = {
        place: (read_events(source, sheet, roles, settings, where), where)
        for place, sheet, roles, settings, where in with_date_orders(_sheets(source))
    }
    return [found[place] for place in sorted(found)]


def _sheets(source: Source) -> Iterator[EventSheet]:
    files = event_files(source)
    places = count()
    for file in files:
        tables = read_user_file(source, file, EVENT_ROLES, named_roles(file.settings), file.settings.header)
        for table, where in tables:
            sheet = _spread(source, file, flattened(table, where), where)
            try:
                roles = find_roles(sheet, file.settings, where)
            except InputError as error:
                if len(tables) > 1:
                    raise InputError(f"{error} {_OTHER_SHEETS}") from None
                if len(files) > 1:
                    raise InputError(f"{error} {LEAVE_OUT} A table of products must be named items.") from None
                raise
            yield EventSheet(next(places), sheet, roles, file.settings, where)


def _spread(source: Source, file: TextFile, packed: Sheet, where: str) -> Sheet:
    """A row for each event. Without a time or a position, the order within a list is the order of its events."""
    named = named_roles(file.settings)
    sheet = one_row_per_event(packed, named)
    if sheet is packed:
        return sheet
    source.count(file, len(sheet) - len(packed))
    if not any(candidates(sheet.columns, EVENT_ROLES[role], named.get(role)) for role in ("time", "position")):
        sheet = sheet.with_columns(pl.int_range(pl.len()).alias("position"))
    return flattened(sheet, where)


_DISLIKES = {"min_rating": "auto", "negative_actions": "auto"}
FORMAT = Format(read, required=(), optional=("*",), own_log=True, sessionize=_DISLIKES)
