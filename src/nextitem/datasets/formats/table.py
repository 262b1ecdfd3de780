"""A user's own log."""

from dataclasses import replace
from pathlib import PurePath

import polars as pl

from nextitem.core.console import notes
from nextitem.core.errors import InputError, some
from nextitem.datasets.events import find_roles, named_roles, read_events
from nextitem.datasets.formats import Format
from nextitem.datasets.items import PRICES, TAXONOMIES, TITLES, describe_items
from nextitem.datasets.parsing.headers import EVENT_ROLES, plain
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source, matches
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.user_file import read_user_file, table_files
from nextitem.datasets.parsing.values import ids
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.datasets.tables import Tables

# Any other column may describe the event or the user, so it is an attribute only on request.
_ITEM_COLUMNS = {*TAXONOMIES, *PRICES, *TITLES, "categoryid", "brand", "genre", "genres", "artist"} - {"name"}


def read(source: Source) -> Tables:
    events, rest = read_events(source, *read_sheets(source))
    settings = source.settings
    asked = {*settings.attributes, *settings.text, settings.taxonomy or ""}
    if absent := [name for name in settings.attributes if plain(name) not in map(plain, rest.columns)]:
        raise InputError(f"columns.attributes names {some(absent)}, but the columns left are {some(rest.columns, 30)}.")
    described = [name for name in rest.columns if plain(name) in _ITEM_COLUMNS | set(map(plain, asked))]
    source.unused_columns += [name for name in rest.columns if name not in described]
    return Tables(events, [_items(source, events, rest, name) for name in described])


def read_sheets(source: Source) -> tuple[Sheet, dict[str, str]]:
    """All event files as one sheet, under the first one's column names, and the column of each role."""
    sheets: list[Sheet] = []
    first_roles: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for file in _event_files(source):
        sheet, where = read_user_file(source, file, EVENT_ROLES, named_roles(source.settings))
        roles = find_roles(sheet, source.settings, where)
        first_roles = first_roles or roles
        if roles.keys() != first_roles.keys():
            raise InputError(f"{where}: this file has {some(roles)}, but the one before it has {some(first_roles)}.")
        names = {name: spellings.get(plain(name), name) for name in sheet.columns}
        names |= {column: first_roles[role] for role, column in roles.items()}
        spellings |= {plain(name): name for name in names.values()}
        # As text, ids keep their spelling when they are stacked on another file's.
        sheet = sheet.with_columns(*(ids(sheet, roles[role]) for role in ("item", "session", "user") if role in roles))
        sheets.append(replace(sheet, frame=sheet.frame.rename(names)))
    return Sheet.stack(sheets), first_roles


def _event_files(source: Source) -> list[TextFile]:
    everything = source.all("*")
    if len(source.named_directly) == 1:
        return [file for file in everything if file.path in source.named_directly]
    tables = [file for file in everything if not matches(file.name, SIDE_FILES)]
    if source.settings.files:
        files = [file for file in tables if PurePath(file.name).match(source.settings.files)]
        if source.settings.files == "*":
            files = [file for file in files if is_event_table(file.name)]
    elif source.named_directly:
        files = [file for file in tables if file.path in source.named_directly]
    else:
        tables = [file for file in tables if is_event_table(file.name)]
        files = [file for file in tables if matches(file.name, ["events*"])] or tables
        if ignored := [file.name for file in tables if file not in files]:
            notes.warning(
                "Not read, because there is an events file: %s. columns.files can pick others.", some(ignored)
            )
    if not files:
        raise InputError(f"{source.path} has no event files ({source.settings.files or 'such as events.csv'}).")
    stems = [file.name.lower().removesuffix(".gz").rpartition(".")[0] or file.name for file in files]
    if copies := [file.name for file, stem in zip(files, stems, strict=True) if stems.count(stem) > 1]:
        raise InputError(f"{some(copies)} look like copies of one table. Keep one, or pick with columns.files.")
    return files


def is_event_table(name: str) -> bool:
    """A text file is more often a note."""
    return matches(name, table_files("*")) and (matches(name, ["events*"]) or not matches(name, ["*.txt"]))


def _items(source: Source, events: pl.DataFrame, rest: Sheet, column: str) -> pl.DataFrame:
    """Each item's earliest value in the column: a later one, such as a sale price, may tell of the test period."""
    rows = events.select("item", when="time" if "time" in events else pl.lit(0)).with_row_index("row")
    rows = rows.filter(rest[column].is_not_null())
    earliest = rows.group_by("item").agg(pl.col("row").get(pl.col("when").arg_min())).sort("row")
    return describe_items(earliest["item"], replace(rest, frame=rest.frame[earliest["row"]]), [column], source.settings)


FORMAT = Format(read, required=(), optional=tuple(table_files("*")))
