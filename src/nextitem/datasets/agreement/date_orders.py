"""One day's file often cannot show whether 03/04/2024 is in March or in April. Other files of the same export can."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nextitem.datasets.events import date_column
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.times import date_spelling
from nextitem.datasets.settings import ColumnSettings


class EventSheet(NamedTuple):
    place: int  # among the files
    sheet: Sheet
    roles: dict[str, str]
    settings: ColumnSettings
    where: str


def with_date_orders(tables: Iterable[EventSheet]) -> Iterator[EventSheet]:
    """A table that shows no order comes last, with the order of those that have its header and its spelling."""
    shown: dict[tuple[str, ...], set[str]] = defaultdict(set)
    doubtful = []
    for table in tables:
        if spelling := _spelling(table):
            pattern, orders = spelling
            export = pattern, *table.sheet.columns
            shown[export] |= orders
            if not orders:
                doubtful.append((table, export))
                continue
        yield table
    for table, export in doubtful:
        order = next(iter(shown[export])) if len(shown[export]) == 1 else None
        yield table._replace(settings=table.settings.model_copy(update={"date_order": order}))


def _spelling(table: EventSheet) -> tuple[str, set[str]] | None:
    if "time" not in table.roles or table.settings.date_order:
        return None
    return date_spelling(table.sheet[date_column(table.sheet, table.roles["time"])], table.settings)
