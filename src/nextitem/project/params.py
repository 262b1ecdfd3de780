"""params.yaml, and where each stage's outputs lie. dvc.yaml declares the same paths."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextitem.core.errors import InputError, unknown
from nextitem.core.settings import Settings, listed, merge

DATA, MODELS, METRICS = Path("data"), Path("models"), Path("metrics")
FEATURE_BLOCKS = ("graph", "text", "image", "regions", "vilbert", "embed")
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


class Params:
    def __init__(self) -> None:
        try:
            self.blocks: dict[str, Any] = YAML(typ="safe").load(Path("params.yaml"))
        except YAMLError as error:
            raise InputError(f"params.yaml is not valid YAML: {error}") from None

    def entry(self, block: str, name: str) -> dict[str, Any]:
        entries = merge(block, self.blocks.get(block))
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
        runs, cascades = (merge(block, self.blocks.get(block)) for block in ("runs", "cascades"))
        return runs | {name: {"model": "cascade", **entry} for name, entry in cascades.items()}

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
        blocks: tuple[str, ...] = FEATURE_BLOCKS,
        none: str = "split",
    ) -> list[Path]:
        """Takes `uses` and `features` out of an entry, and gives the folders that they name. `none` names none."""
        entries = [merge(block, self.blocks.get(block)).items() for block in blocks]
        built = [name for block in entries for name, entry in block if entry["dataset"] == dataset]
        uses, only = str(own.pop("uses")), own.pop("features", None)
        choices = {none: [], "features": built} | {f"features/{name}": [name] for name in built}
        if uses not in choices:
            raise unknown(f"value of {where}.uses", uses, choices)
        names = choices[uses] if only is None else list(dict.fromkeys(listed(only)))
        for name in names:
            if name not in choices[uses]:
                raise unknown(f"feature under `uses: {uses}` of {where}", name, choices[uses])
        return [DATA / dataset / "features" / name for name in names]

    def run(self, name: str) -> RunEntry:
        own = self.entry("runs", name)
        dataset, model = str(own.pop("dataset")), str(own.pop("model"))
        return RunEntry(dataset, model, self.features(f"runs.{name}", dataset, own), [], *self._values(model, own))

    def cascade(self, name: str) -> RunEntry:
        own = self.entry("cascades", name)
        dataset, sources = str(own.pop("dataset")), own.pop("sources")
        choices = [key for key, entry in self.blocks["runs"].items() if entry["dataset"] == dataset]
        if not isinstance(sources, list) or len(sources) > 2:  # dvc.yaml can name only the first and the last
            raise InputError(f"cascades.{name}.sources must be a list of one or two runs.")
        for source in sources:
            if source not in choices:
                raise unknown(f"run on {dataset}", source, choices)
        features, folders = self.features(f"cascades.{name}", dataset, own), [MODELS / source for source in sources]
        return RunEntry(dataset, "cascade", features, folders, *self._values("cascade", own))

    def _values(self, model: str, own: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """A run's own settings win over its model's block, and that over the `train` block."""
        shared = self.entry("models", model)
        train = merge("train", self.blocks.get("train"), shared.pop("train", None), own.pop("train", None))
        return shared | own, train
