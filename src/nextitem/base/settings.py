"""The base of every settings class, and the value types that several of them use."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nextitem.base.errors import InputError, unknown

Values = Mapping[str, Any]

SECOND = 1_000_000  # times are whole microseconds since 1970, in UTC
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": 86400 * SECOND, "w": 7 * 86400 * SECOND}
DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?|w|weeks?)")


def microseconds(duration: str) -> int:
    """The length of a duration such as `30m` or `7d`."""
    match = DURATION.fullmatch(duration)
    if not match or not float(match[1]):
        raise ValueError("give a duration with its unit, such as 90s, 30m, 1h, 7d or 2w")
    return round(float(match[1]) * _UNITS[match[2][0]])


def _duration(text: str) -> str:
    microseconds(text)
    return text


def listed(value: Any) -> Any:
    return (
        value if isinstance(value, list | tuple) else [name.strip() for name in str(value).split(",") if name.strip()]
    )


Duration = Annotated[str, AfterValidator(_duration)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Metric = Annotated[str, Field(pattern=r"^(recall|mrr|ndcg)@[1-9]\d*$")]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Need(NamedTuple):
    """Some settings have an effect only under a condition."""

    fields: tuple[str, ...]
    condition: str  # completes the sentence "It needs ..."
    is_met: bool


class UnusedSettingError(InputError):
    """A setting that would have no effect. `key` names it with its block."""

    def __init__(self, key: str, condition: str) -> None:
        super().__init__(f"{key} would have no effect. It needs {condition}.")
        self.key = key


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, block: str, *layers: Values | None) -> Self:
        """Merge the layers, later ones winning. `block` names the settings in messages."""
        try:
            return cls(**merge(block, *layers))
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join([block, *map(str, fault["loc"][:1])])
            if fault["type"] == "extra_forbidden":
                raise unknown("setting", key, (f"{block}.{name}" for name in cls.model_fields)) from None
            given = f" = {fault['input']!r}" if fault["loc"] and fault["type"] != "missing" else ""
            raise InputError(f"{key}{given}: {fault['msg'].removeprefix('Value error, ')}.") from None

    def needs(self) -> list[Need]:
        """The settings that depend on others. `parse` does not check them, since saved models must always load."""
        return []

    def unused(self, more: Iterable[Need] = ()) -> dict[str, str]:
        """The fields that differ from their defaults to no effect, each with what it needs.

        `more` holds the needs that depend on something besides these settings.
        """
        fields = type(self).model_fields
        return {
            name: need.condition
            for need in (*self.needs(), *more)
            for name in need.fields
            if not need.is_met and getattr(self, name) != fields[name].default
        }

    def refuse_unused(self, block: str, more: Iterable[Need] = ()) -> None:
        for name, condition in self.unused(more).items():
            raise UnusedSettingError(f"{block}.{name}", condition)


class DeviceSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"


class HardwareSettings(DeviceSettings):
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


def merge(block: str, *layers: Values | None) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        if not isinstance(layer, Mapping | None):
            raise InputError(f"{block} must be a block of settings, such as {{key: value}}, not {layer!r}.")
        merged |= {str(key): value for key, value in (layer or {}).items()}
    return merged
