"""The `columns` settings: how to read a dataset's files."""

from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from nextitem.core.settings import Names, Settings


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("not a text encoding; usual ones are utf-8, utf-16, cp1252 and gb18030") from None
    return name


def _timezone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("not a time zone; give a name such as UTC or Europe/Paris")
    return name


class ColumnSettings(Settings):
    # The column that holds each of these, where its name is not a usual one. `none` leaves a column unused.
    item: str | None = None
    session: str | None = None
    user: str | None = None
    time: str | None = None
    position: str | None = None
    action: str | None = None
    rating: str | None = None
    split: str | None = None

    attributes: Names = ()  # further columns of the events that describe the item
    text: Names = ()  # further free-text columns
    taxonomy: str | None = None

    files: str | None = None  # a pattern that picks the event files of a folder
    file_order: bool = False  # the rows are oldest first, and there is no time or position
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    time_format: str | None = None  # s, ms, us, ns, days (a spreadsheet's serial dates), or a strftime pattern
    timezone: Annotated[str, AfterValidator(_timezone)] | None = None  # of the times that name none
