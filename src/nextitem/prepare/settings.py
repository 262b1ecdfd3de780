"""The `sessionize` and `split` settings."""

from __future__ import annotations

from datetime import UTC, date, datetime
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from nextitem.base.settings import (
    DURATION,
    Duration,
    Names,
    Need,
    Settings,
    UnusedSettingError,
    Values,
    merge,
    microseconds,
)

# Readers give actions in lower case.
Actions = Annotated[Names, AfterValidator(lambda names: tuple(name.strip().lower() for name in names))]


class SessionizeSettings(Settings):
    by: Literal["auto", "session", "user"] = "auto"
    gap: Duration | None = None  # this much idle time ends a session
    row_gap: PositiveInt | None = None  # so do this many rows of the file, for logs without a clock
    input_actions: Actions | None = None  # what a model may read
    target_actions: Actions | None = None  # what it must predict
    # Events that say no are neither inputs nor targets. Formats for users' own logs set both of these to `auto`.
    negative_actions: Annotated[Actions, AfterValidator(lambda names: () if names == ("none",) else names)] = ()
    min_rating: Literal["auto"] | float = 0  # 0 keeps all
    drop_duplicates: bool = False  # the same item and action at the same time
    collapse_repeats: bool = False  # the same item and action twice in a row
    window: Duration | None = None  # keep only the newest part of the log
    max_length: PositiveInt | None = None  # drop longer sequences
    max_user_events: PositiveInt | None = None  # drop users with more events
    seed: NonNegativeInt = 0


def _share(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except (ValueError, ZeroDivisionError):
        return value


def _extent(value: Any) -> Any:
    value = _share(value)
    if isinstance(value, int | float) and 0 < value < 1:
        return value
    if isinstance(value, str) and DURATION.fullmatch(value) and microseconds(value):
        return value
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except (TypeError, ValueError):
        raise ValueError("give a share such as 0.1, a duration such as 7d, or a date such as 2024-05-01") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Extent = Annotated[float | datetime | str, BeforeValidator(_extent)]
Protocol = Literal["time", "leave-one-out", "given", "standard", "held-out-users", "random-per-user", "impressions"]

_PROTOCOL_DEFAULTS: dict[str, dict[str, Any]] = {
    "standard": {"min_item_count": 5, "min_length": 2, "filter_first": True},
    "random-per-user": {"test": 0.2},
    "impressions": {"exclude_seen": False},
}
_BY_EXTENT = ("time", "standard", "held-out-users", "random-per-user", "impressions")
_USED_BY = {
    "test": _BY_EXTENT,
    "valid": (*_BY_EXTENT, "given"),
    "valid_per_sequence": ("leave-one-out",),
    "date_unit": ("standard",),
    "train_share": ("standard",),
    "seed": ("held-out-users", "random-per-user"),
}


class SplitSettings(Settings):
    protocol: Protocol = "time"
    test: Extent = 0.1
    valid: Extent = 0.1
    valid_per_sequence: Literal["auto"] | PositiveInt = "auto"  # for leave-one-out
    exclude_seen: Literal["auto"] | bool = "auto"
    min_item_count: PositiveInt = 1
    min_length: PositiveInt = 1
    until_stable: bool = False  # repeat the two filters until neither drops anything
    filter_first: bool = False  # filter the whole log before it is cut, as the papers do
    date_unit: Duration = "1s"  # `standard` rounds each session's date down to this
    train_share: Annotated[float, BeforeValidator(_share), Field(gt=0, le=1)] = 1  # keep the newest training cases
    seed: NonNegativeInt = 0

    @classmethod
    def resolve(cls, given: Values | None, of_format: Values, has_clock: bool) -> SplitSettings:
        """A format's defaults belong to its own protocol, and go when the user picks another."""
        own = of_format.get("protocol", "time" if has_clock else "leave-one-out")
        protocol = cls.parse("split", {"protocol": merge("split", given).get("protocol", own)}).protocol
        defaults = of_format if protocol == own else None
        settings = cls.parse("split", {"protocol": protocol}, _PROTOCOL_DEFAULTS.get(protocol), defaults, given)
        for name, condition in settings.unused().items():
            if name in merge("split", given):
                raise UnusedSettingError(f"split.{name}", condition)
        return settings

    def needs(self) -> list[Need]:
        has_filter = self.min_item_count > 1 or self.min_length > 1
        return [
            Need(("until_stable",), "a `min_item_count` above 1", self.min_item_count > 1),
            Need(("filter_first",), "a `min_item_count` or a `min_length` above 1", has_filter),
            *(
                Need((name,), f"the protocol {' or '.join(protocols)}", self.protocol in protocols)
                for name, protocols in _USED_BY.items()
            ),
        ]
