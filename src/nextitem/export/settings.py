"""An entry of `exports`."""

from typing import Literal

from pydantic import PositiveInt

from nextitem.base.settings import Metric, Names
from nextitem.ranking.rules import RuleSettings


class ExportSettings(RuleSettings):
    dataset: str
    runs: Names | None = None  # to choose from; by default all on the dataset, except controls
    metric: Metric = "ndcg@20"
    k: PositiveInt = 20
    allowed: str | None = None  # the path of a stock list
    format: Literal["csv", "parquet"] = "csv"
