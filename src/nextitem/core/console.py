"""Notes, errors and progress bars. All go to standard error, so that standard output holds results alone."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nextitem.core.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

notes = logging.getLogger("nextitem")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return label + record.getMessage()


@contextmanager
def command() -> Iterator[None]:
    """Run a command or a stage: show notes and warnings, and turn a user's mistake into one line and exit code 1."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_args, **_kwargs: notes.warning("%s", message)
            yield
    except Exception as error:
        # polars reports a full disk and a damaged table under one error class of its own.
        if str(error).startswith("parquet: ") and "(os error " not in str(error):
            error = InputError(f"A table is damaged ({error}). `dvc repro` builds it again.")
        if not (isinstance(error, InputError | OSError | MemoryError) or "(os error " in str(error)):
            raise
        notes.error("%s", str(error) or "Out of memory.")
        sys.exit(1)
    finally:
        notes.removeHandler(handler)


def progress() -> Progress:
    """A bar with the time left. It shows on a terminal only, and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal)
