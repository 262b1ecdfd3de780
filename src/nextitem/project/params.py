"""params.yaml, and where each stage's outputs lie. dvc.yaml declares the same paths."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextitem.core.errors import InputError, unknown
from nextitem.core.settings import Settings, merge

DATA, MODELS, METRICS = Path("data"), Path("models"), Path("metrics")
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
    vectors: Path | None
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

    def run(self, name: str) -> RunEntry:
        """A run's own settings win over its model's block, and that over the `train` block."""
        own = self.entry("runs", name)
        dataset, model, uses = (str(own.pop(key)) for key in ("dataset", "model", "uses"))
        shared = self.entry("models", model)
        embeddings = [key for key, entry in (self.blocks.get("embed") or {}).items() if entry["dataset"] == dataset]
        choices = ["split", *(f"embed/{key}" for key in embeddings)]
        if uses not in choices:
            raise unknown(f"value of runs.{name}.uses", uses, choices)
        train = merge("train", self.blocks.get("train"), shared.pop("train", None), own.pop("train", None))
        return RunEntry(dataset, model, None if uses == "split" else DATA / dataset / uses, shared | own, train)
