"""The one error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the user's files or settings. Commands print it without a traceback.

    Example:
        >>> try:
        ...     nextitem.fit("events.csv")
        ... except nextitem.InputError as error:
        ...     print(error)  # names the file and line, or the setting
    """


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the nearest valid one."""
    choices = sorted(valid)
    hint = "".join(f" Did you mean '{match}'?" for match in get_close_matches(str(name), choices, n=1))
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices) or '(none)'}.")


def diverged(what: str, *rates: str) -> InputError:
    return InputError(f"{what} diverged. Lower {' and '.join(rates)}.")


def some(names: Iterable[object], most: int = 10) -> str:
    """The first few names, quoted, for a message."""
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + rest
