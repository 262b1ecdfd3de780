"""The business rules, as the commands, Python and an entry of `exports` all state them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from nextitem.base.settings import Names, Settings, listed


def _values(given: Any) -> list[str]:
    """One value or several. A comma is part of a value, as in `Home, Garden`."""
    is_one = isinstance(given, str) or not hasattr(given, "__iter__")
    return [str(value) for value in ([given] if is_one else given)]


def _actions(given: Any) -> list[str]:
    """Ingest puts actions in lower case."""
    return [name.strip().lower() for name in _values(listed(given) if isinstance(given, str) else given)]


class RuleSettings(Settings):
    """All but `allowed`, which is ids in Python and a file elsewhere."""

    exclude: Names = ()
    exclude_seen: bool = False  # even where the dataset allows them
    exclude_actions: Annotated[tuple[str, ...], BeforeValidator(_actions)] = ()
    where: dict[str, Annotated[tuple[str, ...], BeforeValidator(_values), Field(min_length=1)]] = {}
    same_category: bool = False
    max_per_category: PositiveInt | None = None
