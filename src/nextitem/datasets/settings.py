"""The `columns` settings: how to read a dataset's files."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

from nextitem.base.settings import Names, Settings, listed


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


def _time_format(text: str) -> str:
    if text not in ("s", "ms", "us", "ns", "days") and "%" not in text:
        raise ValueError("give s, ms, us, ns, days (a spreadsheet's serial dates) or a strftime pattern")
    return text


def _moment(value: Any) -> Any:
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        raise ValueError("give a date such as 2024-05-01, or a time such as 2024-05-01T12:00") from None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _conditions(value: Any) -> list[str]:
    """YAML reads `null` and `true` as values, but here they are a blank cell and a cell's text."""
    values = [""] if value in (None, "") else listed(value)
    return ["" if each is None else str(each) for each in values]


Moment = Annotated[datetime, BeforeValidator(_moment)]  # in UTC
RowFilter = dict[str, Annotated[tuple[str, ...], BeforeValidator(_conditions)]]  # a column, and its values


class FileSettings(Settings):
    """What may differ from one file to the next."""

    # The column that holds each of these, where its name is not a usual one. `none` leaves a column unused.
    item: str | None = None
    session: str | None = None
    user: str | None = None
    time: str | None = None
    position: str | None = None
    action: str | None = None
    rating: str | None = None
    quantity: str | None = None
    label: str | None = None
    split: str | None = None

    header: Names = ()  # the columns of a file that has no header
    sheets: Names = ()  # of a workbook; by default all
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    quoting: Literal["double", "backslash", "none"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    time_format: Annotated[str, AfterValidator(_time_format)] | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] | None = None  # of the times that name none


class ColumnSettings(FileSettings):
    title: str | None = None
    attributes: Names = ()  # further columns of the events that describe the item
    text: Names = ()  # further free-text columns
    taxonomy: str | None = None

    files: Names = ()  # patterns that pick the event files of a folder
    per_file: dict[str, FileSettings] = {}  # a file's name or a pattern, and the settings that differ for it
    file_order: bool = False  # the rows are oldest first, and there is no time or position
    leading_zeros: Literal["restore", "distinct"] | None = None  # where one file has 007 and another has 7
    session_ids: Literal["restart", "unique"] | None = None  # whether a later session may have an earlier one's id

    catalogue: Literal["full", "partial"] | None = None  # whether the items file lists all that may be recommended

    keep: RowFilter = {}  # only the rows with one of these values, in each of these columns
    drop: RowFilter = {}  # no row with one of these values, in any of these columns
    block: Names = ()  # item ids or patterns
    since: Moment | None = None
    until: Moment | None = None
