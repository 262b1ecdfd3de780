"""One writer at a time for a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nextitem.base.errors import InputError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Refuse if another process is writing to the folder. The system frees the lock of a process that is killed.

    The lock lies in the folder, so it holds under any of the folder's names. Folders that are made for it, and
    stay empty, are removed again.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".nextitem-lock"
    lock = FileLock(file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing to {folder}. Try again when it has finished.") from None
    try:
        yield
    finally:
        # The file goes while it is still held; filelock does not accept a lock on a file that has been removed.
        with suppress(OSError):  # Windows refuses, and there filelock removes the file itself
            file.unlink()
        lock.release()
        with suppress(OSError):
            for path in created:
                path.rmdir()
