"""The `impressions` protocol: a cut by time, after which each logged list is a case."""

from collections import Counter
from datetime import datetime

import numpy as np
import polars as pl

from nextitem.base.errors import InputError
from nextitem.data.arrays import offsets_of
from nextitem.data.impressions import Impressions
from nextitem.data.log import Log
from nextitem.data.split import TRAIN
from nextitem.prepare.protocols import Draft, cut_by_time
from nextitem.prepare.settings import SplitSettings


def hold_out(draft: Draft, logged: pl.LazyFrame, settings: SplitSettings) -> pl.DataFrame:
    """Gives the held-out impressions with their parts. Shares are of the impressions, since histories have no times."""
    shown = logged.select("time", "is_test").collect()
    if shown.is_empty() or draft.log.times is None:
        raise InputError("split.protocol is impressions, but these files log none. The mind format does.")
    clock, given = shown["time"].to_physical().to_numpy(), shown.filter("is_test")["time"].min()
    if isinstance(given, datetime) and "test" not in settings.model_fields_set:
        settings = SplitSettings.parse("split", settings.model_dump(), {"test": given})
    part_of = cut_by_time(draft, clock, settings)
    draft.part = part_of(draft.log.times)
    parts = part_of(clock)
    first = shown["time"].filter(parts != TRAIN).min()
    return logged.filter(pl.col("time") >= first).collect().with_columns(part=parts[parts != TRAIN])


def number_impressions(
    shown: pl.DataFrame, log: Log, dropped: Counter[str], item_ids: list[str], user_ids: pl.Series
) -> Impressions:
    """An impression's history is the sequence of its clicks, up to the moment at which it was shown."""
    assert log.users is not None
    events = pl.DataFrame({"user": log.spread(log.users), "time": log.times, "sequence": log.sequences})
    moments = events.with_row_index("end").unique(["user", "time"], keep="first")
    users = pl.col("user").cast(pl.Enum(user_ids), strict=False).to_physical().cast(events["user"].dtype)
    usable = shown.with_columns(users, pl.col("time").to_physical())
    usable = usable.join(moments, ["user", "time"], maintain_order="left")
    usable = usable.with_columns(pl.col("clicked", "skipped").cast(pl.List(pl.Enum(item_ids))).to_physical())
    clicked = pl.col("clicked").list.unique(maintain_order=True)
    usable = usable.with_columns(clicked, pl.col("skipped").list.set_difference(clicked))
    usable = usable.filter(pl.col("skipped").list.len() > 0)
    dropped += Counter({"an impression with nothing to tell apart": len(shown) - len(usable)})

    if usable["part"].n_unique() < 2:
        raise InputError("Validation or test has no impression with both a clicked and a skipped item.")

    counts = np.column_stack([usable[name].list.len().to_numpy() for name in ("clicked", "skipped")]).astype(np.int64)
    items = usable.select(pl.concat_list("clicked", "skipped").explode()).to_series().cast(pl.Int32).to_numpy()
    is_click = np.tile([True, False], len(counts)).repeat(counts.ravel())
    owners = np.arange(len(counts)).repeat(counts.sum(1))
    order = np.lexsort((np.random.default_rng(0).random(len(owners)), owners))
    parts, sequences, ends = (usable[name].cast(pl.Int64).to_numpy() for name in ("part", "sequence", "end"))
    return Impressions(parts, sequences, ends, offsets_of(counts.sum(1)), items[order], is_click[order])
