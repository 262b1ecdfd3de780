"""The `train` settings, and how a run's settings are put together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from nextitem.base.settings import HardwareSettings, Metric, Need, Settings, Values, merge
from nextitem.data.arrays import Ragged
from nextitem.data.controls import Signals
from nextitem.models import model_class
from nextitem.models.base import Profile
from nextitem.ranking.metrics import per_query_at


class TrainSettings(HardwareSettings):
    seed: int = Field(0, ge=0, lt=2**32)
    seeds: PositiveInt = 1  # repeat the run with this many, counting up from `seed`
    trials: PositiveInt = 1  # tune first, with this many; the first trial has the settings as they are
    refit: bool = True  # train again on train plus validation, for the number of epochs that validation chose
    monitor: Metric = "ndcg@20"
    validation_cases: PositiveInt = 10_000  # each epoch is validated on a fixed sample of this size
    epochs: PositiveInt = 5
    patience: PositiveInt = 5
    batch_size: PositiveInt = 2048  # cases per step
    loss: Literal["softmax", "bpr", "bpr-max", "bce", "mse"] = "softmax"
    negatives: PositiveInt | Literal["all"] = 1024
    shared_negatives: bool = True  # by a batch; false draws that many for each case
    sampling_power: NonNegativeFloat = 0.5  # negatives are drawn by popularity to this power
    bpr_max_penalty: NonNegativeFloat = 0.0
    optimizer: Literal["adamw", "adagrad", "adam"] = "adamw"  # for dense layers; adam takes the tables too
    learning_rate: PositiveFloat = 0.002
    item_learning_rate: PositiveFloat = 0.02  # row-wise Adagrad, for tables
    weight_decay: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0  # on the squared lengths of a case's query, target and mean negative
    warmup_steps: NonNegativeInt = 0
    rate_decay: bool = True  # the rates fall in a straight line to zero; false keeps them constant
    recency: float = Field(0.25, ge=0, le=1)  # 0 shuffles each epoch fully; 1 goes strictly from old to new
    cold_items: bool = False  # also recommend the items that have content but no training event
    shuffle: Signals = ()  # a control: learn with these destroyed

    @model_validator(mode="after")
    def _few_own_negatives(self) -> Self:
        if not self.shared_negatives and (self.negatives == "all" or self.negatives > 256):
            raise ValueError("without shared_negatives, negatives may be 256 at most")
        return self

    def needs(self) -> list[Need]:
        return [
            Need(("bpr_max_penalty",), "`loss: bpr-max`", self.loss == "bpr-max"),
            Need(("sampling_power",), "a number of `negatives`, not all", self.negatives != "all"),
        ]

    def metric_of(self, ranks: Ragged) -> float:
        """The monitored metric, from the ranks of each case's targets."""
        return float(per_query_at(ranks, [self.cutoff])[self.monitor].mean())

    @property
    def cutoff(self) -> int:
        return int(self.monitor.partition("@")[2])


def by_block(values: Values) -> tuple[dict[str, Any], dict[str, Any]]:
    """Keys such as `dim` and `train.loss`, as the model's settings and the trainer's."""
    train = {key.removeprefix("train."): value for key, value in values.items() if key.startswith("train.")}
    return {key: value for key, value in values.items() if not key.startswith("train.")}, train


@dataclass(frozen=True)
class Run:
    """A model's name with the settings that the user gave, which are checked at once."""

    model: str
    model_values: Values
    train_values: Values
    fixed: Collection[str] | None = None  # the keys that tuning leaves alone, as `dim` or `train.loss`; by default all

    def __post_init__(self) -> None:
        model_class(self.model).config_class().parse("model", self.model_values)
        TrainSettings.parse("train", self.train_values)

    @property
    def settings(self) -> TrainSettings:
        """Only what was given, over the general defaults."""
        return TrainSettings.parse("train", self.train_values)

    @property
    def keys(self) -> list[str]:
        """The settings that were given, keyed as `fixed` is."""
        return [*self.model_values, *(f"train.{key}" for key in self.train_values)]

    def changed(self, values: Values) -> Self:
        """With these on top, keyed as `fixed` is."""
        model, train = by_block(values)
        return replace(self, model_values={**self.model_values, **model}, train_values={**self.train_values, **train})

    def resolve(self, profile: Profile) -> tuple[Settings, TrainSettings]:
        """Fill in what the user left open, from the model's defaults for data like this."""
        kind = model_class(self.model)
        defaults = merge("model", kind.defaults(profile))
        is_paper = getattr(kind.config_class().parse("model", self.model_values), "paper", False)
        paper = merge("model", kind.paper if is_paper else None)
        by_size = {"epochs": profile.epochs(5), "batch_size": round(2048 / profile.shortfall)}
        layers = by_size, defaults.pop("train", None), paper.pop("train", None), self.train_values
        config = kind.config_class().parse("model", defaults, paper, self.model_values)
        return config, TrainSettings.parse("train", *layers)
