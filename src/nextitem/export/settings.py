"""An entry of `exports`."""

from typing import Literal

from pydantic import PositiveInt

from nextitem.base.settings import Metric, Names, Settings


class ExportSettings(Settings):
    dataset: str
    runs: Names | None = None  # to choose from; by default all on the dataset, except controls
    metric: Metric = "ndcg@20"
    k: PositiveInt = 20
    exclude_seen: bool = False  # even where the dataset allows them
    format: Literal["csv", "parquet"] = "csv"
