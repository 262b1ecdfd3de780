"""An entry of `exports`."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from nextitem.core.errors import InputError, unknown
from nextitem.core.settings import Metric, Names, Settings
from nextitem.project.params import DATA, Params


class ExportSettings(Settings):
    dataset: str
    runs: Names | None = None  # to choose from; by default all on the dataset, except controls
    metric: Metric = "ndcg@20"
    k: PositiveInt = 20
    exclude_seen: bool = False  # even where the dataset allows them
    format: Literal["csv", "parquet"] = "csv"

    def build_folder(self, name: str) -> Path:
        """Where DVC's stages build the export of this name, before it is published."""
        return DATA / self.dataset / "exports" / name

    def contenders(self, params: Params) -> list[str]:
        present = [name for name, entry in params.runs.items() if entry["dataset"] == self.dataset]
        for name in set(self.runs or ()) - set(present):
            raise unknown(f"run on {self.dataset}", name, present)
        if names := list(self.runs or (name for name in present if not params.run(name).train_values.get("shuffle"))):
            return names
        raise InputError(f"there is no run on {self.dataset} to choose from.")
