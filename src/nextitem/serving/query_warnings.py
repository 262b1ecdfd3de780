"""Warnings about a query. They point at the caller's own line."""

import inspect
import warnings


class UnknownItemWarning(UserWarning):
    """A query names items or users that the model does not know. They are skipped, and the message names them.

    Example:
        >>> warnings.simplefilter("error", nextitem.UnknownItemWarning)  # refuse such queries
    """


def warn(message: str, category: type[Warning] = UnknownItemWarning) -> None:
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("nextitem."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
