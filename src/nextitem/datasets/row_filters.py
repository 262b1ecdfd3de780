"""The user's own choice of rows and items: `keep`, `drop`, `block`, `since` and `until`."""

import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.datasets.parsing.headers import candidates
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.values import as_text, numbers, without_missing
from nextitem.datasets.tables import Tables

_COMPARISON = re.compile(r"([<>]=?) *(-?\d+(?:\.\d+)?)")
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def filter_rows(source: Source, sheet: Sheet, where: str | None = None) -> Sheet:
    """Apply `keep` and `drop`. With `where`, the place of its header, the sheet must have all their columns."""
    for setting in "keep", "drop":
        for name, conditions in getattr(source.settings, setting).items():
            if columns := candidates(sheet.columns, (), name):
                source.applied.add(f"{setting}.{name}")
                fits = _fits(sheet, columns[0], conditions, source.settings.decimal)
                sheet = drop_rows(source, sheet, ~fits if setting == "keep" else fits, f"columns.{setting}.{name}")
            elif where:
                found = some(sheet.columns, 30)
                raise InputError(f"{where}: columns.{setting} names {name!r}, but the columns are {found}.")
    return sheet


def drop_rows(source: Source, sheet: Sheet, unwanted: pl.Series, reason: str) -> Sheet:
    unwanted = unwanted.fill_null(False)
    source.drop(reason, int(unwanted.sum()))
    return sheet.filter(~unwanted) if unwanted.any() else sheet


def _fits(sheet: Sheet, column: str, conditions: Sequence[str], decimal: str | None) -> pl.Series:
    """A condition is a value, a pattern, a comparison such as `>0`, or nothing for a blank cell."""
    text = without_missing(as_text(sheet[column])).fill_null("").str.to_lowercase()
    patterns = [condition.lower() for condition in conditions if not _COMPARISON.fullmatch(condition)]
    fits = text.is_in(_matching(text.unique(), patterns))
    for comparison in filter(None, map(_COMPARISON.fullmatch, conditions)):
        fits |= _OPERATORS[comparison[1]](numbers(sheet, column, decimal), float(comparison[2])).fill_null(False)
    return fits


def _matching(values: pl.Series, patterns: Sequence[str]) -> list[str]:
    """The values that fit a pattern, as in a shell. A whole number fits with or without `.0`."""
    exact = [spelling for text in patterns for spelling in (text, f"{text}.0", re.sub(r"^(\d+)\.0$", r"\1", text))]
    found = values.filter(values.is_in(exact)).to_list()
    for pattern in patterns:
        if re.search(r"[*?[]", pattern):
            found += [value for value in values if fnmatchcase(value, pattern)]
    return found


def within_period(source: Source, times: pl.Series) -> pl.Series:
    """True from `since` on, and before `until`."""
    kept = times.is_not_null()
    for setting, is_outside in ("since", operator.lt), ("until", operator.ge):
        if moment := getattr(source.settings, setting):
            source.applied.add(setting)
            outside = kept & is_outside(times, moment)
            source.drop(f"columns.{setting}", int(outside.sum()))
            kept &= ~outside
    return kept


def blocked_items(source: Source, items: pl.Series) -> list[str]:
    source.applied.add("block")
    found = {pattern: _matching(items, [pattern]) for pattern in source.settings.block}
    if idle := [pattern for pattern, matched in found.items() if not matched]:
        notes.warning("columns.block names %s, which fits none of the items that are left.", some(idle))
    blocked = sorted({item for matched in found.values() for item in matched})
    if blocked:
        notes.info("Blocked %s items: %s.", f"{len(blocked):,}", some(blocked))
    return blocked


def without_items(source: Source, tables: Tables, blocked: list[str]) -> Tables:
    is_blocked = tables.events["item"].is_in(blocked)
    source.drop("columns.block", int(is_blocked.sum()))
    allowed = pl.col("clicked", "skipped").list.filter(~pl.element().cast(pl.String).is_in(blocked))
    impressions = tables.impressions.with_columns(allowed).filter(pl.col("clicked").list.len() > 0)
    return replace(tables.with_rows(~is_blocked), impressions=impressions)
