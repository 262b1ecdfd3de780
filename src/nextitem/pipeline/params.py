"""params.yaml, and the folders that its entries stand for."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextitem.base.errors import InputError, unknown
from nextitem.base.plugins import use_plugins
from nextitem.base.settings import Settings, listed, merge
from nextitem.data.feature import KINDS

PARAMS, PLUGINS = Path("params.yaml"), Path("plugins")
SHARING_NAMES = KINDS, ("runs", "cascades")  # blocks whose outputs lie in one folder
NO_FEATURE = {"graph": "split", "regions": "tables"}  # the `uses` of a feature that could build on these, and does not
_NAME = re.compile(r"\w[\w-]*")


@dataclass(frozen=True)
class Folders:
    """Where the stages read and write: in a project, or in a scratch folder with the same layout."""

    root: Path = Path()
    resume: Path | None = None  # where `fit` keeps the progress of training, since its root does not outlast a kill
    items_file: Path | None = None  # an items table that `fit` was given apart from the events
    reused: dict[str, Path] = field(default_factory=dict)  # features that were built under another root

    def data(self, dataset: str) -> Path:
        return self.root / "data" / dataset

    def feature(self, dataset: str, name: str) -> Path:
        return self.reused.get(name, self.data(dataset) / "features" / name)

    def model(self, run: str) -> Path:
        return self.root / "models" / run

    def checkpoint(self, run: str) -> Path | None:
        """A late state of the run's refit, from which `fit` goes on with all events."""
        return self.root / "checkpoints" / f"{run}.safetensors" if self.resume else None


class Dataset(Settings):
    """Each block is checked by the stage that uses it."""

    path: str
    format: str
    download: Any
    columns: Any
    sessionize: Any
    split: Any


@dataclass(frozen=True)
class FeatureEntry:
    where: str  # its place in params.yaml
    dataset: str
    folder: Path
    used: Path | None  # the feature that it builds on
    values: dict[str, Any]  # its settings


@dataclass(frozen=True)
class RunEntry:
    dataset: str
    model: str
    split: Path
    features: list[Path]
    sources: list[Path]
    model_values: dict[str, Any]
    train_values: dict[str, Any]
    fixed: list[str]  # the keys that the entry itself sets, which tuning leaves alone
    origins: dict[str, str]  # for each key, the place in params.yaml that sets it; tuned ones are left out


class Params:
    def __init__(self, blocks: dict[str, Any], folders: Folders | None = None) -> None:
        self.blocks = blocks
        self.folders = folders or Folders()

    @classmethod
    def parse(cls, text: str | Path) -> Params:
        try:
            return cls(merge("params.yaml", YAML(typ="safe").load(text)))
        except YAMLError as error:
            raise InputError(f"params.yaml is not valid YAML: {error}") from None

    @classmethod
    def of_project(cls) -> Params:
        """Those of the project in the current folder, whose plugins then become known by name."""
        if not (PARAMS.is_file() and Path("dvc.yaml").is_file()):
            raise InputError(
                "This folder is not a project. Go to the one with params.yaml, or make one with `nextitem init`."
            )
        use_plugins([PLUGINS] if PLUGINS.is_dir() else [])
        return cls.parse(PARAMS)

    def block(self, name: str) -> dict[str, Any]:
        return merge(name, self.blocks.get(name))

    def entry(self, block: str, name: str) -> dict[str, Any]:
        entries = self.block(block)
        if name not in entries:
            raise unknown(f"entry of {block}", name, entries)
        if not _NAME.fullmatch(name):
            raise InputError(f"{block}: the name {name!r} may hold only letters, digits, - and _.")
        return merge(f"{block}.{name}", entries[name])

    def block_of(self, name: str, blocks: Sequence[str] = KINDS) -> str:
        return next(block for block in blocks if name in self.block(block))

    def dataset(self, name: str) -> Dataset:
        return Dataset.parse(f"datasets.{name}", self.entry("datasets", name))

    @property
    def runs(self) -> dict[str, Any]:
        """Plain runs and cascades together. They share the folders for models and metrics."""
        cascades = {name: {"model": "cascade", **entry} for name, entry in self.block("cascades").items()}
        return self.block("runs") | cascades

    def feature(self, name: str, builds_on: str | None) -> FeatureEntry:
        block = self.block_of(name)
        where = f"{block}.{name}"
        values = self.entry(block, name)
        dataset = str(values.pop("dataset"))
        path = Path(self.dataset(dataset).path)
        # dvc.yaml cannot look the path up, and must watch the pictures.
        if block in ("image", "regions") and Path(str(values.pop("path"))) != path:
            raise InputError(f"{where}.path must be the path of the dataset {dataset}: {path}.")
        used = self._take_features(where, dataset, values, [builds_on], NO_FEATURE[builds_on]) if builds_on else []
        return FeatureEntry(where, dataset, self.folders.feature(dataset, name), next(iter(used), None), values)

    def run(self, name: str, tuned: bool = True) -> RunEntry:
        """An entry of `runs` or of `cascades`. Its own settings win over its `tuned` ones, then its model's block."""
        block = "cascades" if name in self.block("cascades") else "runs"
        where = f"{block}.{name}"
        own = self.entry(block, name)
        dataset = str(own.pop("dataset"))
        model = "cascade" if block == "cascades" else str(own.pop("model"))
        sources = self._take_sources(where, dataset, own) if block == "cascades" else []
        features = self._take_features(where, dataset, own, KINDS, "split")
        found = merge(f"{where}.tuned", own.pop("tuned", None))
        if model not in self.block("models"):
            raise InputError(f"{where}: the model has no block. Add `{model}: {{}}` under `models`.")

        layers = [self.entry("models", model), found if tuned else {}, own]
        trains = [merge("train", layer.pop("train", None)) for layer in layers]
        origins = {f"train.{key}": "train" for key in self.block("train")}
        for place, layer, train in zip((f"models.{model}", "", where), layers, trains, strict=True):
            origins |= dict.fromkeys([*layer, *(f"train.{key}" for key in train)], place)
        return RunEntry(
            dataset,
            model,
            self.folders.data(dataset) / "split",
            features,
            sources,
            model_values=merge(where, *layers),
            train_values=merge("train", self.block("train"), *trains),
            fixed=[*own, *(f"train.{key}" for key in trains[-1])],
            origins={key: place for key, place in origins.items() if place},
        )

    def contenders(self, dataset: str, named: Collection[str] | None) -> list[str]:
        """The runs that an export chooses from: those that it names, or all on its dataset except the controls."""
        present = [name for name, entry in self.runs.items() if entry["dataset"] == dataset]
        for name in set(named or ()) - set(present):
            raise unknown(f"run on {dataset}", name, present)
        if names := list(named or (name for name in present if not self.run(name).train_values.get("shuffle"))):
            return names
        raise InputError(f"there is no run on {dataset} to choose from.")

    def _take_features(
        self, where: str, dataset: str, own: dict[str, Any], blocks: Sequence[str], without: str
    ) -> list[Path]:
        """Take `uses` and `features` out of an entry, and give their folders. `uses: <without>` asks for no feature."""
        built = [name for block in blocks for name, entry in self.block(block).items() if entry["dataset"] == dataset]
        uses = str(own.pop("uses"))
        only = own.pop("features", None)
        choices = {without: [], "features": built} | {f"features/{name}": [name] for name in built}
        if uses not in choices:
            raise unknown(f"value of {where}.uses", uses, choices)
        names = choices[uses] if only is None else list(dict.fromkeys(listed(only)))
        for name in names:
            if name not in choices[uses]:
                raise unknown(f"feature under `uses: {uses}` of {where}", name, choices[uses])
        return [self.folders.feature(dataset, name) for name in names]

    def _take_sources(self, where: str, dataset: str, own: dict[str, Any]) -> list[Path]:
        sources = own.pop("sources")
        choices = [key for key, entry in self.block("runs").items() if entry["dataset"] == dataset]
        if not isinstance(sources, list) or not sources:
            raise InputError(f"{where}.sources must be a list of runs.")
        for source in sources:
            if source not in choices:
                raise unknown(f"run on {dataset}", source, choices)
        return [self.folders.model(source) for source in sources]
