"""The folder that each stage that builds a feature leaves."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from nextitem.base.errors import InputError
from nextitem.base.storage import read_manifest, write_manifest
from nextitem.data.split import Split

Kind = Literal["graph", "text", "image", "regions", "vilbert", "embed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ITEM_VECTORS, CATEGORY_VECTORS, PATHS = "items.parquet", "categories.parquet", "paths.safetensors"
WORDS = "words.safetensors"  # of each text that has a vector, in the same order
_MANIFEST = "feature.json"


@dataclass(frozen=True)
class Feature:
    folder: Path
    kind: Kind
    signals: list[str]  # what it was made from, by the names that `shuffle` takes
    shuffled: list[str]
    split: str | None = None  # the fingerprint of the split that it belongs to, if to any

    def save(self) -> None:
        write_manifest(self.folder / _MANIFEST, {key: value for key, value in vars(self).items() if key != "folder"})

    @classmethod
    def load(cls, folder: Path, split: Split) -> Feature:
        feature = cls(folder, **read_manifest(folder / _MANIFEST))
        if feature.split not in (None, split.fingerprint):
            raise InputError(f"{folder} was made from another dataset or split.")
        return feature
