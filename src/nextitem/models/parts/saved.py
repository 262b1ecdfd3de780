"""A trained model with all that it needs to answer queries, as a self-contained folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.core.arrays import NO_ITEMS
from nextitem.core.errors import InputError
from nextitem.core.log import Log
from nextitem.core.model_files import ITEMS, MANIFEST, NAMES, PARTS, USERS, WEIGHTS
from nextitem.core.split import Rules, Split, View
from nextitem.core.storage import (
    digest,
    read_arrays,
    read_json,
    read_manifest,
    write_arrays,
    write_json,
    write_manifest,
)
from nextitem.evaluation.ranking import Ranker
from nextitem.models import model_class
from nextitem.models.parts.base import Model
from nextitem.models.parts.inputs import Sizes

_NOBODY = Log(np.zeros(1, np.int64), NO_ITEMS)


@dataclass(frozen=True)
class Trained:
    name: str
    model: Model
    item_ids: list[str]
    popularity: np.ndarray  # events per item, for queries with no known item
    rules: Rules
    training: dict[str, Any]  # how it was trained, for the record
    blank: np.ndarray = field(default_factory=NO_ITEMS.copy)  # the items about which it knows nothing
    user_ids: list[str] = field(default_factory=list)
    histories: Log = _NOBODY  # a sequence for each user
    titles: Sequence[str | None] = ()

    @classmethod
    def of(
        cls, name: str, model: Model, view: View, blank: np.ndarray, split: Split, record: dict[str, Any]
    ) -> Trained:
        users, titles = (split.user_ids, split.histories(view.items, blank)), split.titles[: view.items]
        return cls(name, model, view.item_ids, view.popularity, split.rules, record, blank, *users, titles)

    @property
    def ranker(self) -> Ranker:
        return Ranker(self.model.score, self.popularity, self.rules.exclude_seen, self.blank)

    def save(self, folder: Path) -> None:
        weights = {f"model.{name}": array for name, array in self.model.state().items()}
        write_arrays(
            folder / WEIGHTS, weights | vars(self.histories) | {"popularity": self.popularity, "blank": self.blank}
        )
        write_json(folder / USERS, self.user_ids)
        write_json(folder / ITEMS, self.item_ids)
        write_json(folder / NAMES, [self.titles, self.model.names])
        manifest = {
            "model": self.name,
            "config": self.model.config.model_dump(mode="json"),
            "sizes": asdict(self.model.sizes),
            "rules": asdict(self.rules),
            "training": self.training,
            "sha256": {name: digest(folder / name) for name in PARTS},
        }
        write_manifest(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: Path) -> Trained:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} holds no model: give the --out folder of `nextitem fit`, or models/<run>.")
        manifest = read_manifest(folder / MANIFEST)
        try:
            for name in PARTS:
                if digest(folder / name) != manifest["sha256"][name]:
                    raise InputError(f"{folder / name} is damaged, or belongs to another model.")
            kind = model_class(manifest["model"])
            model = kind(kind.config_class().parse("model", manifest["config"]), Sizes(**manifest["sizes"]))
            arrays = read_arrays(folder / WEIGHTS)
            popularity, blank, histories = arrays.pop("popularity"), arrays.pop("blank"), Log.pop_from(arrays)
            model.restore({name.removeprefix("model."): array for name, array in arrays.items()})
            rules, item_ids, user_ids = Rules(**manifest["rules"]), read_json(folder / ITEMS), read_json(folder / USERS)
            titles, model.names = read_json(folder / NAMES)
            users = user_ids, histories
            return cls(
                manifest["model"], model, item_ids, popularity, rules, manifest["training"], blank, *users, titles
            )
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged, or does not fit the model's code: {error}") from None
