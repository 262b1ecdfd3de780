"""The one place where users' ids become integers."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow.compute as pc

from nextitem.base.errors import InputError
from nextitem.data.arrays import occurring, stable_order
from nextitem.data.log import Log

_MOST_ACTIONS = 10_000


def encode(events: pl.LazyFrame, column: str | pl.Expr) -> tuple[np.ndarray, pl.Series]:
    """A code for each id, by first appearance and -1 for a blank, and the id of each code."""
    ids = events.select(column).collect().to_series().cast(pl.String)
    # Integers hash several times faster, and will do where each id is the plain spelling of one.
    numbers = ids.cast(pl.UInt32, strict=False)
    is_decorated = (ids < "1") & (ids != "0")  # signs and leading zeros sort before the other digits
    plain = numbers.null_count() == ids.null_count() and not is_decorated.any()
    encoded = pc.dictionary_encode((numbers if plain else ids).to_arrow())
    return encoded.indices.fill_null(-1).to_numpy(), pl.Series(ids.name, encoded.dictionary).cast(pl.String)


def encode_actions(events: pl.LazyFrame) -> tuple[np.ndarray, list[str]]:
    """The same for the actions, whose codes follow the alphabet."""
    actions = events.select("action").collect().to_series()
    names = actions.unique().drop_nulls().cast(pl.String).sort().to_list()
    if len(names) > _MOST_ACTIONS:
        raise InputError(f"The action column has {len(names):,} values. To ignore it, set columns.action=none.")
    return actions.cast(pl.Enum(names)).to_physical().cast(pl.Int16).fill_null(-1).to_numpy(), names


def number_catalogue(
    ids: pl.Series, tiers: list[np.ndarray], catalogue: pl.DataFrame
) -> tuple[np.ndarray, list[str], int]:
    """The final number of each code, the id of each number, and how many ids come last for want of a description.

    `tiers` are masks over the codes, each holding the one before. Numbers go tier by tier, so the items that a view
    knows are always the first so many. The items that `catalogue` describes follow, and then the rest. Within a tier
    they are shuffled: ties go to the lower number, and must not favour items that are popular, old, or early by name.
    """
    known = len(ids)
    ids = pl.concat([ids, catalogue.filter(~pl.col("item").is_in(ids.implode()))["item"]])
    by_id = ids.arg_sort().to_numpy()
    placed = np.zeros(len(ids), bool)
    blocks = []
    is_described = ids.is_in(catalogue.filter("is_described")["item"].implode()).to_numpy()
    for tier in [*(np.pad(tier, (0, len(ids) - known)) for tier in tiers), is_described, ~placed]:
        blocks.append(np.random.default_rng(0).permutation(by_id[(tier & ~placed)[by_id]]))
        placed = placed | tier
    codes = np.concatenate(blocks)
    numbers = np.empty(len(ids), np.int32)
    numbers[codes] = np.arange(len(ids))
    return numbers[:known], ids.gather(codes).to_list(), len(blocks[-1])


def number_users(users: np.ndarray, before_test: np.ndarray, ids: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """The final number of each code, with -1 after them, and the id of each number.

    `users` and `before_test` have a value for each sequence. Users are numbered by their first sequence before test,
    so that neither the order of the rows nor the test events move them.
    """
    firsts = np.full(len(ids) + 1, len(users))
    np.minimum.at(firsts, users[before_test], np.flatnonzero(before_test))
    later = np.flatnonzero(firsts[:-1] == len(users))
    firsts[later[ids.gather(later).arg_sort().to_numpy()]] += np.arange(len(later))
    codes = stable_order(firsts[:-1])
    numbers = np.full(len(ids) + 1, -1, np.int32)
    numbers[codes] = np.arange(len(ids))
    return numbers, ids.gather(codes)


def number_actions(log: Log, names: list[str], is_test: np.ndarray, with_test: bool) -> tuple[Log, list[str]]:
    """An action that only test events have comes last, or without `with_test` is unknown."""
    if log.actions is None:
        return log, []
    early = occurring(log.actions[~is_test], len(names))
    late = occurring(log.actions[is_test], len(names)) & ~early & with_test
    codes = np.concatenate([np.flatnonzero(early), np.flatnonzero(late)])
    numbers = np.full(len(names) + 1, -1, np.int16)
    numbers[codes] = np.arange(len(codes))
    return replace(log, actions=numbers[log.actions]), [names[code] for code in codes]
