"""What the sessionize stage hands to the split stage."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextitem.base.storage import read_arrays, read_manifest, write_arrays, write_manifest
from nextitem.data.log import Log
from nextitem.data.seen import NOTHING_SEEN, Seen

_ID_LISTS = ("item_ids", "user_ids", "owner_ids")


@dataclass(frozen=True)
class Sessions:
    log: Log  # sequences in the order in which they start; items by their place in `item_ids`
    is_input: np.ndarray
    is_target: np.ndarray
    owners: np.ndarray  # per sequence: the session or user that it came from, -1 for a row with a blank id
    item_ids: pl.Series
    user_ids: pl.Series
    owner_ids: pl.Series
    record: dict[str, Any]  # settings, actions, and what was done
    rows: np.ndarray | None = None  # each event's row, where that is the only clock
    parts: np.ndarray | None = None  # where the files give the split
    table_rows: np.ndarray | None = None  # each event's row, where the events table describes items
    unread: Seen = NOTHING_SEEN  # what users met in the rows that were dropped
    unread_by_owner: Seen = NOTHING_SEEN  # the same, by the session or user that the sequences are grouped by
    owner_users: np.ndarray | None = None  # for each of `owner_ids`, its user or -1

    @property
    def clock(self) -> np.ndarray | None:
        """Orders events across sequences."""
        return self.rows if self.log.times is None else self.log.times

    def save(self, folder: Path) -> None:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        unread = self.unread.arrays() | self.unread_by_owner.arrays("owner")
        write_arrays(folder / "events.safetensors", vars(self.log) | arrays | unread)
        for name in _ID_LISTS:
            getattr(self, name).to_frame("id").write_parquet(folder / f"{name}.parquet", compression="lz4")
        write_manifest(folder / "record.json", self.record)

    @classmethod
    def load(cls, folder: Path) -> Sessions:
        record = {"ties": "ordered"} | read_manifest(folder / "record.json")  # as all were in format version 1
        arrays = read_arrays(folder / "events.safetensors")
        ids = {name: pl.read_parquet(folder / f"{name}.parquet", glob=False)["id"] for name in _ID_LISTS}
        unread = {"unread": Seen.pop_from(arrays), "unread_by_owner": Seen.pop_from(arrays, "owner")}
        log = Log.pop_from(arrays)
        fields: dict[str, Any] = unread | arrays | ids
        return cls(log, record=record, **fields)
