"""params.yaml, and where each stage's outputs lie. dvc.yaml declares the same paths."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextitem.core.errors import InputError, unknown
from nextitem.core.feature import KINDS
from nextitem.core.settings import Settings, listed, merge

DATA, MODELS, METRICS, RANKS, EXPORTS = map(Path, ("data", "models", "metrics", "ranks", "exports"))
PARAMS = Path("params.yaml")
SHARING_NAMES = KINDS, ("runs", "cascades")  # blocks whose outputs lie in one folder
_NAME = re.compile(r"\w[\w-]*")


class Dataset(Settings):
    """Each block is checked by the stage that uses it."""

    path: str
    format: str
    download: Any
    columns: Any
    sessionize: Any
    split: Any


@dataclass(frozen=True)
class RunEntry:
    dataset: str
    model: str
    features: list[Path]
    sources: list[Path]
    model_values: dict[str, Any]
    train_values: dict[str, Any]
    fixed: list[str]  # the keys that the entry itself sets, which tuning leaves alone
    origins: dict[str, str]  # for each key, the place in params.yaml that sets it; tuned ones are left out


class Params:
    def __init__(self, text: str | None = None) -> None:
        try:
            self.blocks = merge("params.yaml", YAML(typ="safe").load(PARAMS if text is None else text))
        except YAMLError as error:
            raise InputError(f"params.yaml is not valid YAML: {error}") from None

    def block(self, name: str) -> dict[str, Any]:
        return merge(name, self.blocks.get(name))

    def entry(self, block: str, name: str) -> dict[str, Any]:
        entries = self.block(block)
        if name not in entries:
            raise unknown(f"entry of {block}", name, entries)
        if not _NAME.fullmatch(name):
            raise InputError(f"{block}: the name {name!r} may hold only letters, digits, - and _.")
        return merge(f"{block}.{name}", entries[name])

    def dataset(self, name: str) -> Dataset:
        return Dataset.parse(f"datasets.{name}", self.entry("datasets", name))

    @property
    def runs(self) -> dict[str, Any]:
        """Plain runs and cascades together. They share the folders for models and metrics."""
        cascades = {name: {"model": "cascade", **entry} for name, entry in self.block("cascades").items()}
        return self.block("runs") | cascades

    def feature(self, block: str, name: str) -> tuple[str, dict[str, Any], Path]:
        """An entry of one of the features' blocks: its dataset, its other settings and its output."""
        values = self.entry(block, name)
        dataset = str(values.pop("dataset"))
        return dataset, values, DATA / dataset / "features" / name

    def pictured(self, block: str, name: str) -> tuple[str, Path, dict[str, Any], Path]:
        """The same for a stage that reads pictures, with the dataset's path."""
        dataset, values, out = self.feature(block, name)
        path = Path(self.dataset(dataset).path)
        if Path(str(values.pop("path"))) != path:  # dvc.yaml cannot look it up, and must watch the pictures
            raise InputError(f"{block}.{name}.path must be the path of the dataset {dataset}: {path}.")
        return dataset, path, values, out

    def features(
        self,
        where: str,
        dataset: str,
        own: dict[str, Any],
        blocks: tuple[str, ...] = KINDS,
        none: str = "split",
    ) -> list[Path]:
        """Takes `uses` and `features` out of an entry, and gives the folders that they name. `none` names none."""
        built = [name for block in blocks for name, entry in self.block(block).items() if entry["dataset"] == dataset]
        uses, only = str(own.pop("uses")), own.pop("features", None)
        choices = {none: [], "features": built} | {f"features/{name}": [name] for name in built}
        if uses not in choices:
            raise unknown(f"value of {where}.uses", uses, choices)
        names = choices[uses] if only is None else list(dict.fromkeys(listed(only)))
        for name in names:
            if name not in choices[uses]:
                raise unknown(f"feature under `uses: {uses}` of {where}", name, choices[uses])
        return [DATA / dataset / "features" / name for name in names]

    def run(self, name: str, tuned: bool = True) -> RunEntry:
        """An entry of `runs` or of `cascades`. Its own settings win over its `tuned` ones, then its model's block."""
        block = "cascades" if name in self.block("cascades") else "runs"
        where, own = f"{block}.{name}", self.entry(block, name)
        dataset = str(own.pop("dataset"))
        model, sources = (
            ("cascade", self._sources(where, dataset, own)) if block == "cascades" else (str(own.pop("model")), [])
        )
        features, found = self.features(where, dataset, own), merge(f"{where}.tuned", own.pop("tuned", None))
        if model not in self.block("models"):
            raise InputError(f"{where}: the model has no block. Add `{model}: {{}}` under `models`.")
        layers = [self.entry("models", model), found if tuned else {}, own]
        trains = [merge("train", layer.pop("train", None)) for layer in layers]
        fixed = [*own, *(f"train.{key}" for key in trains[-1])]
        origins = {f"train.{key}": "train" for key in self.block("train")}
        for place, layer, train in zip((f"models.{model}", "", where), layers, trains, strict=True):
            origins |= dict.fromkeys([*layer, *(f"train.{key}" for key in train)], place)
        return RunEntry(
            dataset,
            model,
            features,
            sources,
            merge(where, *layers),
            merge("train", self.block("train"), *trains),
            fixed,
            {key: place for key, place in origins.items() if place},
        )

    def _sources(self, where: str, dataset: str, own: dict[str, Any]) -> list[Path]:
        sources = own.pop("sources")
        choices = [key for key, entry in self.block("runs").items() if entry["dataset"] == dataset]
        if not isinstance(sources, list) or not 1 <= len(sources) <= 2:  # dvc.yaml can name only the first and the last
            raise InputError(f"{where}.sources must be a list of one or two runs.")
        for source in sources:
            if source not in choices:
                raise unknown(f"run on {dataset}", source, choices)
        return [MODELS / source for source in sources]

    def block_of(self, feature: str) -> str:
        return next(block for block in KINDS if feature in self.block(block))
