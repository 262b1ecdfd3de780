"""Actions whose rows hold something other than an item in the item column, such as a search term or a filter."""

import polars as pl

from nextitem.base.errors import InputError, some
from nextitem.prepare.settings import SessionizeSettings

_SAMPLE_ROWS, _LEAST_ROWS = 100_000, 20


def refuse_foreign_ids(events: pl.LazyFrame, settings: SessionizeSettings) -> None:
    """Stop where some actions have codes for ids, and others words that never occur with the first."""
    if "action" not in events.collect_schema().names() or (settings.input_actions and settings.target_actions):
        return
    rows = events.select("action", "item").head(_SAMPLE_ROWS).drop_nulls().collect()
    is_code = pl.col("item").str.contains(r"^\S*\d\S*$")
    actions = rows.group_by("action").agg(pl.len(), codes=is_code.mean()).sort("action")
    on_items = actions.filter(pl.col("codes") > 0.95)["action"].to_list()
    items = rows.filter(pl.col("action").is_in(on_items))["item"].unique()
    shared = rows.filter(pl.col("item").is_in(items.implode()))["action"].unique()
    foreign = actions.filter(pl.col("codes") < 0.5, ~pl.col("action").is_in(shared.implode()))
    foreign = foreign.filter(~pl.col("action").is_in(list(settings.negative_actions)))
    if on_items and foreign["len"].sum() >= _LEAST_ROWS:
        example = rows.filter(pl.col("action") == foreign["action"][0])["item"][0]
        wanted = ",".join(name for name in on_items if name not in settings.negative_actions)
        unset = [name for name in ("input_actions", "target_actions") if not getattr(settings, name)]
        raise InputError(
            f"With the actions {some(foreign['action'])}, the item column holds values such as {example!r}, which look "
            f"like no items. Name the actions on items in {' and '.join(f'sessionize.{name}' for name in unset)}: "
            f"'{wanted}'. As targets, the shop's goal alone will do."
        )
