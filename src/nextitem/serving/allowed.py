"""A file of the items that may be recommended."""

from pathlib import Path

from nextitem.base.errors import InputError, some
from nextitem.datasets.parsing.headers import assign, item_roles
from nextitem.datasets.parsing.ids import ids
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.user_file import read_one_table
from nextitem.datasets.settings import ColumnSettings


def read_allowed(path: Path, item_column: str | None = None) -> list[str]:
    """A table with an item column, or an id on each line and no header. `item_column` is the events' name for it."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    source = Source(path, ColumnSettings.parse("columns"))
    roles = item_roles(item_column)
    sheet, where = read_one_table(source, source.one("*"), roles)
    if column := assign(sheet.columns, roles, {}, where).get("item"):
        return ids(sheet, column).drop_nulls().to_list()
    if len(sheet.columns) > 1:
        raise InputError(f"{where}: there is no item column among {some(sheet.columns, 30)}. Name the ids `item`.")
    return [sheet.columns[0], *ids(sheet, sheet.columns[0]).drop_nulls()]
