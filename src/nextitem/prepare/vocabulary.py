"""The one place where users' ids become integers."""

import numpy as np
import polars as pl
import pyarrow.compute as pc


def encode(ids: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """A code for each id, by first appearance and -1 for a blank, and the id of each code."""
    ids = ids.cast(pl.String)
    # Integers hash several times faster, and will do where each id is the plain spelling of one.
    numbers = ids.cast(pl.UInt32, strict=False)
    plain = numbers.null_count() == ids.null_count() and not (
        ids.str.starts_with("+").any()
        or ids.str.starts_with("-").any()
        or (ids.str.starts_with("0") & (ids != "0")).any()
    )
    encoded = pc.dictionary_encode((numbers if plain else ids).to_arrow())
    return encoded.indices.fill_null(-1).to_numpy(), pl.Series(ids.name, encoded.dictionary).cast(pl.String)


def number_catalogue(ids: pl.Series, tiers: list[np.ndarray], catalogue: pl.Series) -> tuple[np.ndarray, list[str]]:
    """The final number of each code, and the id of each number.

    `tiers` are masks over the codes, each holding the one before. Numbers go tier by tier, so the items that a view
    knows are always the first so many. Within a tier they are shuffled: ties go to the lower number, and must not
    favour items that are popular, old, or low in the alphabet.
    """
    known = len(ids)
    ids = pl.concat([ids, catalogue.filter(~catalogue.is_in(ids.implode()))])  # the last tier must not favour test's
    by_id, placed, blocks = ids.arg_sort().to_numpy(), np.zeros(len(ids), bool), []
    for tier in [*(np.pad(tier, (0, len(ids) - known)) for tier in tiers), ~placed]:
        blocks.append(np.random.default_rng(0).permutation(by_id[(tier & ~placed)[by_id]]))
        placed = placed | tier
    codes = np.concatenate(blocks)
    numbers = np.empty(len(ids), np.int32)
    numbers[codes] = np.arange(len(ids))
    return numbers[:known], ids.gather(codes).to_list()
