"""Files of ids: a table with a column of them, or an id on each line and no header."""

from pathlib import Path

from nextitem.base.errors import InputError, some
from nextitem.datasets.parsing.headers import EVENT_ROLES, Role, assign, item_roles, plain
from nextitem.datasets.parsing.ids import ids
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.user_file import read_one_table
from nextitem.datasets.settings import ColumnSettings


def read_allowed(path: Path, item_column: str | None = None) -> list[str]:
    """The items that may be recommended. `item_column` is the events' name for their ids."""
    return _read_ids(path, "item", item_roles(item_column)["item"])


def read_users(path: Path, user_column: str | None = None) -> list[str]:
    """`user_column` is the events' name for their ids."""
    own_names = [plain(user_column)] if user_column else []
    return _read_ids(path, "user", (*own_names, *EVENT_ROLES["user"], "id"))


def _read_ids(path: Path, kind: str, role: Role) -> list[str]:
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    source = Source(path, ColumnSettings.parse("columns"))
    roles = {kind: role}
    sheet, where = read_one_table(source, source.one("*"), roles)
    if column := assign(sheet.columns, roles, {}, where).get(kind):
        return ids(sheet, column).drop_nulls().to_list()
    if len(sheet.columns) > 1:
        raise InputError(f"{where}: there is no {kind} column among {some(sheet.columns, 30)}. Name the ids `{kind}`.")
    return [sheet.columns[0], *ids(sheet, sheet.columns[0]).drop_nulls()]
