"""Find the header and the delimiter of a user's text file."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.delimited import Delimited, dialect
from nextitem.datasets.parsing.headers import EVENT_ROLES, Role, count_roles
from nextitem.datasets.parsing.limits import COLUMNS, check_columns
from nextitem.datasets.parsing.text import TextFile

HEADER_WITHIN = 30  # lines
_DELIMITERS = ",;\t|"


def find_layout(file: TextFile, roles: Mapping[str, Role], named: Mapping[str, str], given: Sequence[str]) -> Delimited:
    """The header is the early line that, cut at one of the delimiters, names the most roles.

    `given` names the columns of a file that has no header.
    """
    options = _readings(file)
    if not any(any(option.columns) for option in options):
        raise InputError(f"{file.name} is empty.")
    best = max(options, key=lambda option: header_fit(option.columns, roles, named))
    where = f"{file.name}, line {best.skip_lines}"
    if given and count_roles(best.columns, roles, named) < 2:
        return _without_header(options, given)
    if _is_data(best, options, roles):
        first = next(option for option in options if option.delimiter == best.delimiter and any(option.columns))
        setting = "columns.header" if roles is EVENT_ROLES else f"columns.per_file.{file.path.name}.header"
        row = first.delimiter.join(first.columns)[:200]
        raise InputError(
            f"{file.name}, line {first.skip_lines}: there is no header, since {row!r} is a row of data. Add one, or "
            f"name the {len(first.columns)} columns in order in {setting}, with commas between names such as "
            f"{', '.join(islice(roles, 7))}."
        )
    return replace(best, columns=column_names(best.columns, where))


def header_fit(cells: Sequence[str], roles: Mapping[str, Role], named: Mapping[str, str]) -> tuple[int, int]:
    """Higher for a likelier header. A title may name a role too, but it stands alone."""
    return count_roles(cells, roles, named), min(2, sum(map(bool, cells)))


def column_names(cells: Sequence[str], where: str) -> list[str]:
    check_columns(len(cells), where)
    names = [name or f"(column {number})" for number, name in enumerate(cells, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where}: two columns are named {twice[0]!r}. Rename one.")
    return names


def looks_like_a_table(file: TextFile, roles: Mapping[str, Role]) -> bool:
    """Whether an early line is a header, or nearly all have one number of fields. Prose has neither."""
    options = [option for option in _readings(file, _DELIMITERS + " ") if any(option.columns)]
    if any(count_roles(option.columns, roles, {}) > 1 for option in options if option.delimiter != " "):
        return True
    lines = len({option.skip_lines for option in options})
    widths = Counter((option.delimiter, len(option.columns)) for option in options if len(option.columns) > 1)
    return lines > 2 and max(widths.values(), default=0) >= 0.9 * lines


def _readings(file: TextFile, delimiters: str = _DELIMITERS) -> list[Delimited]:
    """Each early line as the header, under each delimiter."""
    settings = file.settings
    quoting = settings.quoting or "usual"
    options = []
    for number, line in enumerate(islice(file.lines(), HEADER_WITHIN), 1):
        for mark in settings.delimiter or delimiters:
            cells = next(csv.reader([line], **dialect(mark, quoting)))
            if number == 1 and mark != " ":
                check_columns(len(cells), f"{file.name}, line 1")
            if len(cells) <= COLUMNS:
                options.append(Delimited(file, [cell.strip() for cell in cells], mark, number, quoting))
    return options


def _without_header(options: Sequence[Delimited], given: Sequence[str]) -> Delimited:
    number = next(option.skip_lines for option in options if any(option.columns))
    first_line = [option for option in options if option.skip_lines == number]
    where = f"{options[0].file.name}, line {number}"
    for option in first_line:
        if len(option.columns) == len(given):
            return replace(option, columns=column_names(given, "columns.header"), skip_lines=0)
    fields = max(len(option.columns) for option in first_line)
    raise InputError(f"{where}: there are {fields} fields, but columns.header names {len(given)}.")


def _is_data(header: Delimited, options: Sequence[Delimited], roles: Mapping[str, Role]) -> bool:
    """Whether a cell is just like the one below it apart from its digits, as ids, numbers and times are."""
    cells = list(header.columns)
    if len(cells) < 2 or cells == [str(number) for number in range(len(cells))]:  # pandas numbers unnamed columns
        return False
    if count_roles(cells, dict(islice(roles.items(), 1)), {}):
        return False
    below = [each for each in options if each.delimiter == header.delimiter and each.skip_lines > header.skip_lines]
    return any(
        re.search(r"\d", cell) and re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", other)
        for option in below[:3]
        for cell, other in zip(cells, option.columns, strict=False)
    )
