"""What surrounds every DVC stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from shutil import disk_usage

from nextitem.core.console import command
from nextitem.core.storage import placed

_BLOCK_BYTES, _SPARE_BYTES = 4096, 4_000_000


@contextmanager
def stage() -> Iterator[None]:
    """Fails unless DVC has room to cache the outputs, and then for dvc.lock, which it rewrites in place.

    A lock file that is cut short stops every later command, and DVC does not write it after a failed stage.
    """
    with command():
        placed.clear()
        yield
        files = (file for path in placed for file in (path, *path.rglob("*")) if file.is_file())
        needed, free = sum(file.stat().st_size + _BLOCK_BYTES for file in files) + _SPARE_BYTES, disk_usage(".").free
        if free < needed:
            raise OSError(f"No space left for DVC to record this stage: free another {(needed - free) / 1e6:,.1f} MB.")
