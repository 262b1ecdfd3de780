"""The `train` settings, and how a run's settings are put together."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nextitem.core.settings import Settings, Values, merge
from nextitem.models import model_class
from nextitem.models.parts.base import Profile


class TrainSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**32)
    refit: bool = True  # train again on train plus validation, for the number of epochs that validation chose
    monitor: str = Field("ndcg@20", pattern=r"^(recall|mrr|ndcg)@[1-9]\d*$")
    validation_cases: PositiveInt = 10_000  # each epoch is judged on a fixed sample of this size
    epochs: PositiveInt = 5
    patience: PositiveInt = 5
    batch_size: PositiveInt = 2048  # cases per step
    loss: Literal["softmax", "bpr", "bpr-max", "bce"] = "softmax"
    negatives: PositiveInt | Literal["all"] = 1024  # shared by a batch
    sampling_power: NonNegativeFloat = 0.5  # negatives are drawn by popularity to this power
    bpr_max_penalty: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 0.002  # AdamW, for dense layers
    item_learning_rate: PositiveFloat = 0.02  # row-wise Adagrad, for tables
    weight_decay: NonNegativeFloat = 0.0
    warmup_steps: NonNegativeInt = 0
    recency: float = Field(0.25, ge=0, le=1)  # 0 shuffles each epoch fully; 1 goes strictly from old to new
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


@dataclass(frozen=True)
class Run:
    """A model's name with the settings that the user gave, which are checked at once."""

    model: str
    model_values: Values
    train_values: Values

    def __post_init__(self) -> None:
        model_class(self.model).config_class().parse("model", self.model_values)
        TrainSettings.parse("train", self.train_values)

    def resolve(self, profile: Profile) -> tuple[Settings, TrainSettings]:
        """Fill in what the user left open, from the model's defaults for data like this."""
        kind = model_class(self.model)
        defaults = merge("model", kind.defaults(profile))
        by_size = {"epochs": profile.epochs(5), "batch_size": round(2048 / profile.shortfall)}
        train = TrainSettings.parse("train", by_size, defaults.pop("train", None), self.train_values)
        return kind.config_class().parse("model", defaults, self.model_values), train
