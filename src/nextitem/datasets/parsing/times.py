"""Times in their many spellings, as microseconds in UTC."""

import re
from typing import Literal

import polars as pl

from nextitem.base.settings import SECOND
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.values import are_numbers, normalised, numbers
from nextitem.datasets.settings import ColumnSettings

Zone = Literal["stated", "absent", "irrelevant"]  # whether a file names the zone of its times; a count needs none

TIME = pl.Datetime("us")
_DAY = 86400 * SECOND
_UNITS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 0.001, "days": _DAY}
_SPREADSHEET_1970 = 25569  # the serial number of 1 January 1970
NO_ZONE = "has no time zone, while other rows have one. Name its zone in columns.timezone"
_UNREADABLE = "is not a time that can be read. If it is one, give its pattern in columns.time_format"

# A spelling of the date, and its strftime pattern. {0} and {1} are the day and the month, in the file's order.
_DATES = [
    (r"\d{4}([-/.])\d\d?\1\d\d?", r"%Y\1%m\1%d"),
    (r"\d{8}", "%Y%m%d"),
    (r"\d{4}年\d\d?月\d\d?日", "%Y年%m月%d日"),
    (r"\d\d?([-/.])\d\d?\1\d{4}", r"{0}\1{1}\1%Y"),
    (r"\d\d?([-/.])\d\d?\1\d\d", r"{0}\1{1}\1%y"),
    (r"\d\d?([-/ ]?)[A-Za-z]{3,9}\1\d{4}", r"%d\1%B\1%Y"),
    (r"\d\d?([-/ ]?)[A-Za-z]{3,9}\1\d\d", r"%d\1%B\1%y"),
    (r"[A-Za-z]{3,9} \d\d?(,? )\d{4}", r"%B %d\1%Y"),
]
_FRACTIONS = {0: "", 4: ".%3f", 7: ".%6f"}  # by length; polars reads these several times faster than %.f
_DAY_OR_MONTH = r"^\D*\d\d?[-/.]\d\d?[-/.]"
_WEEKDAY = re.compile(r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*(,? )")
_CLOCK = re.compile(
    r"(?P<gap>T|,? +| at )(?:\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?|(?P<compact>\d{6}))"
    r"(?P<half> ?[AaPp][Mm])?(?:(?P<utc> ?(?:Z|UTC|GMT))|(?P<offset> ?(?:UTC|GMT)?)[-+]\d\d(?::?\d\d)?)?"
)


def times(sheet: Sheet, column: str, settings: ColumnSettings) -> tuple[pl.Series, Zone]:
    values = sheet.required(column)
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        return _in_utc(values), "stated"
    if values.dtype in (pl.Datetime, pl.Date):
        return _localised(sheet, column, values.cast(TIME), settings), "absent"
    if values.dtype.is_numeric():
        return _from_numbers(sheet, column, settings), "irrelevant"
    if values.dtype != pl.String:
        sheet.refuse(values.is_not_null(), column, _UNREADABLE)
    # Of several files, one may count seconds while another spells its dates out.
    if are_numbers(values.head(100)).all() and not _given_pattern(values.head(1), settings):
        return _from_numbers(sheet, column, settings), "irrelevant"
    return _from_text(sheet, column, settings)


def _given_pattern(first: pl.Series, settings: ColumnSettings) -> str | None:
    """The user's pattern, if this value is spelt that way."""
    pattern = settings.time_format
    return pattern if pattern and pattern not in _UNITS and _parse(first.cast(pl.String), pattern).count() else None


def _from_numbers(sheet: Sheet, column: str, settings: ColumnSettings) -> pl.Series:
    values, unit = numbers(sheet, column, settings.decimal), settings.time_format
    sheet.refuse(values.is_null(), column, _UNREADABLE)
    if sheet[column].dtype == pl.String:
        sheet.refuse(sheet[column].str.contains(r"^\d[.,]\d{1,5}E\+\d\d$"), column, "was rounded by a spreadsheet")
    if unit not in _UNITS:
        digits = values.cast(pl.Int64, strict=False)
        unit = _given_pattern(digits.head(1), settings)
        for pattern, scale in ("%Y%m%d", 1e4), ("%Y%m%d%H%M%S", 1e10):
            if unit or (values / scale).is_between(1970, 2100).all():
                dates = digits.cast(pl.String).str.to_datetime(unit or pattern, time_unit="us", strict=False)
                sheet.refuse(dates.is_null(), column, _UNREADABLE)
                return _localised(sheet, column, dates, settings)
        if values.is_between(_SPREADSHEET_1970, 73051).all():
            complaint = "may be a spreadsheet's serial date or a count of seconds. Set columns.time_format to days or s"
            sheet.refuse(values.is_not_null(), column, complaint)
    if unit == "days":  # spreadsheets keep times to the millisecond
        milliseconds = ((values - _SPREADSHEET_1970) * (_DAY / 1000)).round().cast(pl.Int64, strict=False)
        sheet.refuse(milliseconds.is_null(), column, _UNREADABLE)
        return _localised(sheet, column, (milliseconds * 1000).cast(TIME), settings)
    if unit:
        scaled = values * _UNITS[unit]
    elif (values >= 1e8).sum() * 2 > len(values):
        # Times since 1973 differ in size by their unit, so each value shows its own.
        scaled = values / 1000.0 ** ((values.clip(1).log10() - 14) / 3).floor().clip(-2, 1)
        complaint = "is far from the other times, as if cut off. If it is right, set columns.time_format to s or ms"
        sheet.refuse(~scaled.is_between(1e8 * SECOND, 5e9 * SECOND) & (values != 0), column, complaint)
    else:
        scaled = values * SECOND
    whole = scaled.round().cast(pl.Int64, strict=False)
    sheet.refuse(whole.is_null(), column, _UNREADABLE)
    return whole.cast(TIME)


def _from_text(sheet: Sheet, column: str, settings: ColumnSettings) -> tuple[pl.Series, Zone]:
    """The first value not yet read gives a pattern, which is tried on all that remain."""
    text = normalised(sheet[column])
    if text.str.contains(",", literal=True).any():
        text = text.str.replace(r"(:\d\d),(\d)", "$1.$2")
    parsed = pl.repeat(None, len(text), dtype=TIME, eager=True)
    zoned = pl.repeat(False, len(text), eager=True)
    order = None
    while len(rest := parsed.is_null().arg_true()):
        pattern = _given_pattern(text.gather(rest[:1]), settings) or _pattern(text[rest[0]]) or "%+"
        if "{0}" in pattern:
            order = order or _date_order(sheet, column, settings.date_order)
            pattern = pattern.format(*(("%d", "%m") if order == "day-first" else ("%m", "%d")))
        values = _parse(text if len(rest) == len(text) else text.gather(rest), pattern)
        if values[0] is None:
            sheet.refuse(parsed.is_null(), column, _UNREADABLE)
        parsed = parsed.scatter(rest, values)
        zoned = zoned.scatter(rest, bool(re.search(r"[Zz]|UTC|GMT", pattern)))
    if zoned.all():
        return parsed, "stated"
    if zoned.any() and settings.timezone is None:
        sheet.refuse(~zoned, column, NO_ZONE)
    return parsed.zip_with(zoned, _localised(sheet.filter(~zoned), column, parsed, settings, ~zoned)), "absent"


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    mostly_repeats = text.head(1000).n_unique() < 500
    try:
        values = _in_utc(text.str.to_datetime(pattern, time_unit="us", strict=False, cache=mostly_repeats))
    except pl.exceptions.PolarsError:
        return pl.repeat(None, len(text), dtype=TIME, eager=True)
    # %Y would take the 24 of 24-01-05 for a year. 9999 is a database's "never", which is refused later as a far time.
    years = values.dt.year()
    return pl.select(pl.when(years.is_between(1900, 2200) | (years == 9999)).then(values)).to_series()


def _pattern(value: str) -> str | None:
    prefix = ""
    if weekday := _WEEKDAY.match(value):
        prefix, value = f"%A{weekday[1]}", value[weekday.end() :]
    for spelling, template in _DATES:
        date = re.match(spelling, value)
        if date and date.end() == len(value):
            return prefix + date.expand(template)
        if date and (clock := _CLOCK.fullmatch(value, date.end())):
            parts = [
                "%H%M%S" if clock["compact"] else "%I:%M" if clock["half"] else "%H:%M",
                ":%S" if clock["seconds"] else "",
                _FRACTIONS.get(len(clock["fraction"] or ""), "%.f"),
                clock["half"][:-2] + "%p" if clock["half"] else "",
                clock["utc"] or "",
                "" if clock["offset"] is None else clock["offset"] + "%#z",
            ]
            return prefix + date.expand(template) + clock["gap"] + "".join(parts)
    return None


def date_order_of(sheet: Sheet, column: str, settings: ColumnSettings) -> str | None:
    """Whether a column that has been read gives the day or the month first. None where its year comes first."""
    return _date_order(sheet, column, settings.date_order) if _has_order(sheet[column], settings) else None


def date_spelling(text: pl.Series, settings: ColumnSettings) -> tuple[str, set[str]] | None:
    """For dates that start with the day or the month: the first one's pattern, and the orders that any of them show."""
    if not _has_order(text, settings) or not (pattern := _pattern(text.drop_nulls()[0].strip())):
        return None
    return pattern, {order for order, rows in _shown_orders(text).items() if rows.any()}


def _has_order(text: pl.Series, settings: ColumnSettings) -> bool:
    return not settings.time_format and text.dtype == pl.String and text.head(100).str.contains(_DAY_OR_MONTH).any()


def _shown_orders(text: pl.Series) -> dict[str, pl.Series]:
    """The rows that show each order. A number above 12 can only be a day."""
    over_twelve = r"(1[3-9]|[23]\d)"
    return {
        "day-first": text.str.contains(rf"^\D*{over_twelve}[-/.]\d\d?[-/.]"),
        "month-first": text.str.contains(rf"^\D*\d\d?[-/.]{over_twelve}[-/.]"),
    }


def _date_order(sheet: Sheet, column: str, given: str | None) -> str:
    """The given order settles the files that show none."""
    text = sheet[column]
    day_first, month_first = _shown_orders(text).values()
    if day_first.any() == month_first.any():
        if given:
            return given
        doubtful = month_first if month_first.any() else text.str.contains(_DAY_OR_MONTH)
        doubt = "has the month first, while other rows have the day" if month_first.any() else "may have day or month"
        sheet.refuse(doubtful, column, f"{doubt} first. Set columns.date_order to day-first or month-first")
    return "day-first" if day_first.any() else "month-first"


def _in_utc(values: pl.Series) -> pl.Series:
    return values.dt.cast_time_unit("us").to_physical().cast(TIME)


def _localised(
    sheet: Sheet, column: str, values: pl.Series, settings: ColumnSettings, local: pl.Series | None = None
) -> pl.Series:
    """`sheet` holds the rows that `local` marks, or all of them."""
    if settings.timezone is None:
        return values
    placed = _in_utc(values.dt.replace_time_zone(settings.timezone, ambiguous="earliest", non_existent="null"))
    skipped = placed.is_null() if local is None else placed.filter(local).is_null()
    sheet.refuse(skipped, column, f"does not exist in {settings.timezone}, where the clocks went forward")
    return placed
