"""Ids that a spreadsheet or a numeric type has robbed of their leading zeros in some of the files."""

import polars as pl

from nextitem.datasets.parsing.sheet import FILE, Sheet


def with_leading_zeros(sheet: Sheet, column: str, choice: str | None, others: pl.Series | None = None) -> Sheet:
    """Look for a file with `7` and no padded id at all, where another file, or `others`, has `007` and no `7`."""
    ids = sheet[column]
    known = ids if others is None else pl.concat([ids, others])
    if choice == "distinct" or not (is_padded := _is_padded(known)).any():
        return sheet
    padded = known.filter(is_padded).unique()
    in_intact_file = sheet[FILE].is_in(sheet[FILE].filter(is_padded.head(len(ids))).unique().implode())
    intact = pl.concat([ids.filter(in_intact_file), known.slice(len(ids))])
    twins = pl.DataFrame({"padded": padded, "bare": padded.str.replace(r"^0+(\d)", "$1")})
    twins = twins.filter(~pl.col("bare").is_in(intact.implode()))
    robbed = (ids.is_in(twins["bare"].implode()) & ~in_intact_file).fill_null(False)
    if not robbed.any():
        return sheet
    if choice is None:
        twin = twins.filter(pl.col("bare") == ids.filter(robbed)[0])["padded"].min()
        advice = "Set columns.leading_zeros to restore if they are one id, or to distinct if they are two"
        sheet.refuse(robbed, column, f"seems to have lost its leading zeros: another file has {twin!r}. {advice}")
    unclear = ids.is_in(twins.filter(pl.col("bare").is_duplicated())["bare"].implode())
    sheet.refuse(robbed & unclear, column, "could be restored to more than one id. Export the column again as text")
    twins = twins.unique("bare")
    return sheet.with_columns(ids.replace(twins["bare"], twins["padded"]))


def restored_in_events(events: pl.DataFrame, catalogue: pl.Series, choice: str | None) -> pl.DataFrame:
    """The same for events whose ids are all bare, beside a catalogue that has the zeros."""
    if not _is_padded(catalogue).any():
        return events
    sheet = Sheet.of(events, lambda row: f"The events, row {row + 1}")
    return with_leading_zeros(sheet, "item", choice, catalogue).frame.select(events.columns)


def _is_padded(ids: pl.Series) -> pl.Series:
    starts_with_zero = ids.str.starts_with("0").fill_null(False)
    return starts_with_zero & ids.str.contains(r"^0\d+$") if starts_with_zero.any() else starts_with_zero
