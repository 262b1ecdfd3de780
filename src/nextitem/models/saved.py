"""A trained model with all that it needs to answer queries, as a self-contained folder."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.base.fingerprints import fingerprint
from nextitem.base.settings import Values
from nextitem.base.storage import (
    Arrays,
    digest,
    read_arrays,
    read_json,
    read_manifest,
    write_arrays,
    write_json,
    write_manifest,
)
from nextitem.data.archive import Archive
from nextitem.data.arrays import NO_ITEMS, Ragged
from nextitem.data.customers import Customers
from nextitem.data.dates import date_text
from nextitem.data.labels import Labels
from nextitem.data.log import Log
from nextitem.data.met import Met
from nextitem.data.model_files import ARCHIVE, EXCLUSIONS, ITEMS, MANIFEST, NAMES, PARTS, USERS, WEIGHTS
from nextitem.data.split import Rules, Split, View
from nextitem.models import model_class, model_files
from nextitem.models.base import Model
from nextitem.models.counting.bestsellers import BestsellerConfig, Bestsellers
from nextitem.models.inputs import Inputs, Sizes
from nextitem.ranking.ranker import Ranker

_NOBODY = Log(np.zeros(1, np.int64), NO_ITEMS)
_NO_LISTS = Ragged.of([])
_RECORDS = "records."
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
    met: Met | None = None
    labels: Labels | None = None
    customers: Customers | None = None  # every session of each user, where they have several
    last_time: int | None = None  # of the events that it has learned from
    first_time: int | None = None
    version: str | None = None  # of the nextitem that trained it; format version 1 has none
    updates: int = 0  # since it was fitted
    bestsellers: np.ndarray | None = None  # that baseline's scores on the same events, to compare the model with
    archive: Archive | None = None

    @classmethod
    def of(cls, name: str, model: Model, view: View, blank: np.ndarray, split: Split, record: dict[str, Any]) -> Self:
        seen, seen_in_test = split.seen(view.items)
        baseline = Bestsellers(BestsellerConfig(), Sizes.of(view))
        baseline.learn(Inputs(view))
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
            met=split.met,
            labels=split.labels,
            customers=split.customers(view.items, blank),
            last_time=None if view.log.times is None else int(view.log.times.max()),
            first_time=None if view.log.times is None else int(view.log.times.min()),
            retired=split.retired[split.retired < view.items],
            version=version("nextitem"),
            bestsellers=baseline.shares,
        )

    @property
    def end(self) -> int | None:
        """The time of the last event that it has learned from, or that it holds in a user's history."""
        times = NO_ITEMS if self.histories.times is None else self.histories.times
        ends = [] if self.last_time is None else [self.last_time]
        return max([*ends, int(times.max())] if len(times) else ends, default=None)

    @property
    def ranker(self) -> Ranker:
        return Ranker(self.model.score, self.popularity, self.rules.exclude_seen, self.blank)

    def save(self, folder: Path) -> None:
        weights = {f"model.{name}": array for name, array in self.model.state().items()}
        weights |= vars(self.histories) | {"popularity": self.popularity, "blank": self.blank}
        if self.bestsellers is not None:
            weights["bestsellers"] = self.bestsellers
        if self.customers:
            weights |= {_RECORDS + name: array for name, array in vars(self.customers.records).items()}
        write_arrays(folder / WEIGHTS, weights)
        lists = {f"{name}.{key}": array for name in _SEEN for key, array in vars(getattr(self, name)).items()}
        for part in self.met, self.labels:
            lists |= part.arrays() if part else {}
        write_arrays(folder / EXCLUSIONS, lists | {"retired": self.retired})
        write_json(folder / USERS, self.user_ids)
        write_json(folder / ITEMS, self.item_ids)
        write_json(folder / NAMES, [self.titles, self.model.names])
        config = self.model.config.model_dump(mode="json")
        manifest = {
            "model": self.name,
            "version": self.version,
            "updates": self.updates,
            "dates": {"from": date_text(self.first_time), "until": date_text(self.end)},
            "config": config,
            "sizes": asdict(self.model.sizes),
            "rules": asdict(self.rules),
            "training": self.training,
            "first_time": self.first_time,
            "last_time": self.last_time,
            # With this, DVC sees a change to a model's code in all that is made from the model.
            "code": [fingerprint(model_files()[name]) for name in _kinds(self.name, config)],
            "sha256": {name: digest(folder / name) for name in (*PARTS, EXCLUSIONS)},
        }
        write_manifest(folder / MANIFEST, manifest)
        if self.archive:
            try:
                add_archive(folder, self.archive)
            except InputError as error:
                notes.warning("%s The saved copy answers queries, but cannot be updated.", error)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} holds no model: give the --out folder of `nextitem fit`, or models/<run>.")
        manifest = read_manifest(folder / MANIFEST)
        required = "model", "config", "sizes", "rules", "training", "sha256"
        if absent := [key for key in required if key not in manifest]:
            raise InputError(f"{folder / MANIFEST} is damaged: it lacks {some(absent)}.")
        has_exclusions = EXCLUSIONS in manifest["sha256"]  # format version 1 knows only each user's latest sequence
        for name in (*PARTS, EXCLUSIONS) if has_exclusions else PARTS:
            if digest(folder / name) != manifest["sha256"].get(name):
                raise InputError(f"{folder / name} is damaged, or belongs to another model.")

        arrays = read_arrays(folder / WEIGHTS)
        user_ids = read_json(folder / USERS)
        titles, names = read_json(folder / NAMES)
        model = _restored(folder, manifest, arrays)
        model.names = names
        trained = cls(
            manifest["model"],
            model,
            read_json(folder / ITEMS),
            arrays["popularity"],
            _fields(Rules, folder, manifest["rules"]),
            manifest["training"],
            arrays["blank"],
            user_ids,
            Log.pop_from(arrays).padded(len(user_ids)),
            titles,
            last_time=manifest.get("last_time"),
            first_time=manifest.get("first_time"),
            version=manifest.get("version"),
            updates=manifest.get("updates", 0),
            bestsellers=arrays.get("bestsellers"),
            archive=Archive(folder.absolute() / ARCHIVE, manifest["archive"]) if "archive" in manifest else None,
        )
        if f"{_RECORDS}items" in arrays:
            trained = replace(trained, customers=Customers.of_records(Log.pop_from(arrays, _RECORDS)))
        if not has_exclusions:
            return trained
        arrays = read_arrays(folder / EXCLUSIONS)
        seen, in_test = (Ragged(arrays[f"{name}.offsets"], arrays[f"{name}.values"]) for name in _SEEN)
        return replace(
            trained,
            seen=seen,
            seen_in_test=in_test,
            retired=arrays["retired"],
            met=Met.pop_from(arrays),
            labels=Labels.pop_from(arrays),
        )


def add_archive(folder: Path, archive: Archive) -> None:
    """To a saved model that nobody reads yet."""
    (folder / ARCHIVE).write_bytes(archive.read())
    write_manifest(folder / MANIFEST, read_manifest(folder / MANIFEST) | {"archive": archive.checksum})


def _kinds(name: str, config: Values) -> list[str]:
    """A model's name, and those of its sources."""
    return [name, *config.get("sources", ())]


def _restored(folder: Path, manifest: Values, arrays: Arrays) -> Model:
    for name in _kinds(manifest["model"], manifest["config"]):
        if name not in model_files():
            raise InputError(
                f"{folder} needs the model {name!r}, which is not one of nextitem's own. Name the file that defines "
                f"it: --plugin plugins/{name}.py, or `plugins=[...]` in Python."
            )
    kind = model_class(manifest["model"])
    model = kind(kind.config_class().parse("model", manifest["config"]), _fields(Sizes, folder, manifest["sizes"]))
    state = {name.removeprefix("model."): array for name, array in arrays.items() if name.startswith("model.")}
    try:
        model.restore(state)
    except (KeyError, RuntimeError) as error:
        # A missing array, or torch's own report that the layers differ. Anything else is a fault of the code.
        if isinstance(error, RuntimeError) and "loading state_dict" not in str(error):
            raise
        raise InputError(f"The weights in {folder} do not fit the model's code or its {MANIFEST}: {error}") from error
    return model


def _fields[Value](kind: Callable[..., Value], folder: Path, values: Values) -> Value:
    try:
        return kind(**values)
    except TypeError as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}.") from None
