"""What surrounds every DVC stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from shutil import disk_usage

from nextitem.core.console import command

_SPARE_BYTES = 4_000_000


@contextmanager
def stage() -> Iterator[None]:
    """Fails unless DVC has room to cache the outputs, and then for dvc.lock, which it rewrites in place.

    A lock file that is cut short stops every later command, and DVC does not write it after a failed stage.
    """
    with command():
        before = disk_usage(".").free
        yield
        free = disk_usage(".").free
        if free < (needed := max(0, before - free) + _SPARE_BYTES):
            raise OSError(f"No space left for DVC to record this stage: free another {(needed - free) / 1e6:,.1f} MB.")
