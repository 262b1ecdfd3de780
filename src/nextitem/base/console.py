"""Notes, errors and progress bars. All go to standard error, so that standard output holds results alone."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nextitem.base.errors import InputError
from nextitem.base.escapes import escape_controls

if TYPE_CHECKING:
    from rich.progress import Progress

notes = logging.getLogger("nextitem")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        # Messages quote ids and cells from the user's files.
        return label + escape_controls(record.getMessage(), keep="\n\t")


def show_notes() -> logging.Handler:
    """Print notes and Python's warnings from now on. Gives the handler that does it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_args, **_kwargs: notes.warning("%s", message)
    return handler


@contextmanager
def command() -> Iterator[None]:
    """Run a command or a stage: show notes and warnings, and turn a user's mistake into one line and exit code 1."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    with warnings.catch_warnings():
        handler = show_notes()
        try:
            yield
        except Exception as error:
            if (message := _for_users(error)) is None:
                raise
            notes.error("%s", message)
            sys.exit(1)
        finally:
            notes.removeHandler(handler)


def _for_users(error: Exception) -> str | None:
    """None for a fault of the code. polars and torch have no classes of their own for some of these."""
    text = str(error)
    if isinstance(error, InputError | OSError):
        return text
    origin = type(error).__module__.partition(".")[0]
    if (
        isinstance(error, MemoryError)
        or type(error).__name__ == "OutOfMemoryError"
        or (isinstance(error, RuntimeError) and "can't allocate memory" in text)
    ):
        return "Out of memory. Lower a size such as model.dim or train.batch_size, or raise split.min_item_count."
    if origin == "polars" and "(os error " in text:
        return text
    if origin == "polars" and text.startswith("parquet: "):
        return f"A table is damaged ({text}). `dvc repro` builds it again."
    return None


def progress() -> Progress:
    """A bar with the time left. It shows on a terminal only, and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal)
