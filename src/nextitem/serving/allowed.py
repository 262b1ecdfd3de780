"""A file of the items that may be recommended."""

from pathlib import Path

from nextitem.core.errors import InputError, some
from nextitem.datasets.parsing.headers import ITEM_ROLES, assign
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.user_file import read_user_file
from nextitem.datasets.parsing.values import ids
from nextitem.datasets.settings import ColumnSettings


def read_allowed(path: Path) -> list[str]:
    """A table with an item column, or an id on each line and no header."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    source = Source(path, ColumnSettings.parse("columns"))
    file = source.one("*")
    sheet, where = read_user_file(source, file, ITEM_ROLES, {})
    if column := assign(sheet.columns, ITEM_ROLES, {}, where).get("item"):
        return ids(sheet, column).drop_nulls().to_list()
    if len(sheet.columns) > 1:
        raise InputError(f"{where}: there is no item column among {some(sheet.columns, 30)}. Name the ids `item`.")
    return [sheet.columns[0], *ids(sheet, sheet.columns[0]).drop_nulls()]
