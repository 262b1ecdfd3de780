"""A trained model with all that it needs to answer queries, as a self-contained folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.core.arrays import NO_ITEMS, Ragged
from nextitem.core.errors import InputError
from nextitem.core.log import Log
from nextitem.core.model_files import EXCLUSIONS, ITEMS, MANIFEST, NAMES, PARTS, USERS, WEIGHTS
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
_NO_LISTS = Ragged.of([])
_SEEN = ("seen", "seen_in_test")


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
    histories: Log = _NOBODY  # a sequence for each user, up to the last who has one
    titles: Sequence[str | None] = ()
    # What lists may have to leave out: all that each user met before test and in test, and the items no longer sold.
    seen: Ragged = _NO_LISTS
    seen_in_test: Ragged = _NO_LISTS
    retired: np.ndarray = field(default_factory=NO_ITEMS.copy)

    @classmethod
    def of(
        cls, name: str, model: Model, view: View, blank: np.ndarray, split: Split, record: dict[str, Any]
    ) -> Trained:
        seen, seen_in_test = split.seen(view.items)
        return cls(
            name,
            model,
            view.item_ids,
            view.popularity,
            split.rules,
            record,
            blank,
            user_ids=split.user_ids,
            histories=split.histories(view.items, blank),
            titles=split.titles[: view.items],
            seen=seen,
            seen_in_test=seen_in_test,
            retired=split.retired[split.retired < view.items],
        )

    @property
    def ranker(self) -> Ranker:
        return Ranker(self.model.score, self.popularity, self.rules.exclude_seen, self.blank)

    def save(self, folder: Path) -> None:
        weights = {f"model.{name}": array for name, array in self.model.state().items()}
        write_arrays(
            folder / WEIGHTS, weights | vars(self.histories) | {"popularity": self.popularity, "blank": self.blank}
        )
        lists = {f"{name}.{key}": array for name in _SEEN for key, array in vars(getattr(self, name)).items()}
        write_arrays(folder / EXCLUSIONS, lists | {"retired": self.retired})
        write_json(folder / USERS, self.user_ids)
        write_json(folder / ITEMS, self.item_ids)
        write_json(folder / NAMES, [self.titles, self.model.names])
        manifest = {
            "model": self.name,
            "config": self.model.config.model_dump(mode="json"),
            "sizes": asdict(self.model.sizes),
            "rules": asdict(self.rules),
            "training": self.training,
            "sha256": {name: digest(folder / name) for name in (*PARTS, EXCLUSIONS)},
        }
        write_manifest(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: Path) -> Trained:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} holds no model: give the --out folder of `nextitem fit`, or models/<run>.")
        manifest = read_manifest(folder / MANIFEST)
        try:
            for name in {*PARTS, *manifest["sha256"].keys() & {EXCLUSIONS}}:
                if digest(folder / name) != manifest["sha256"][name]:
                    raise InputError(f"{folder / name} is damaged, or belongs to another model.")
            kind = model_class(manifest["model"])
            model = kind(kind.config_class().parse("model", manifest["config"]), Sizes(**manifest["sizes"]))
            arrays = read_arrays(folder / WEIGHTS)
            popularity, blank, histories = arrays.pop("popularity"), arrays.pop("blank"), Log.pop_from(arrays)
            model.restore({name.removeprefix("model."): array for name, array in arrays.items()})
            rules, item_ids, user_ids = Rules(**manifest["rules"]), read_json(folder / ITEMS), read_json(folder / USERS)
            titles, model.names = read_json(folder / NAMES)
            users = user_ids, histories.padded(len(user_ids))
            trained = cls(
                manifest["model"], model, item_ids, popularity, rules, manifest["training"], blank, *users, titles
            )
            if EXCLUSIONS not in manifest["sha256"]:  # format version 1 knows only each user's latest sequence
                return trained
            arrays = read_arrays(folder / EXCLUSIONS)
            seen, in_test = (Ragged(arrays[f"{name}.offsets"], arrays[f"{name}.values"]) for name in _SEEN)
            return replace(trained, seen=seen, seen_in_test=in_test, retired=arrays["retired"])
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged, or does not fit the model's code: {error}") from None
