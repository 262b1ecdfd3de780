"""Replace several files in one step, while other processes read them.

A rename replaces one file, and the folder may hold the user's files or be a mount point, so it cannot be renamed
either. Instead both versions are put into a hidden folder, where the link `current` points at the old one:

1. Each file becomes a link through `current`. Its contents stay the same.
2. One rename points `current` at the new version. This is the only step that changes what a reader sees.
3. Each link becomes a plain file again, and the hidden folder goes.

After a kill at any step, the paths therefore give one whole version, and step 3 tidies up. Where the system has no
symbolic links, step 1 is left out, and `read_whole` reads from `current` until step 3 is complete.
"""

import filecmp
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from nextitem.data.model_files import MANIFEST

_SWAP = ".nextitem-swap"
_GRACE_SECONDS = 0.1


def swap_together(drafts: Mapping[Path, Path], home: Path, spent: bool = False) -> bool:
    """Give each path, a file or a folder, the contents of its draft. A path whose draft does not exist is removed.

    `home` is the model's folder. It holds the hidden folder, so that a copy of it is whole even after a kill.
    The caller must hold the lock on these paths. Returns whether anything changed.
    Drafts that are `spent` are deleted afterwards, so they need no copy.
    """
    finish_swap(drafts, home)
    old = {file for path in drafts for file in visible_files(path)}
    new = {path / file.relative_to(draft): file for path, draft in drafts.items() for file in visible_files(draft)}
    if old == set(new) and all(filecmp.cmp(path, new[path], shallow=False) for path in old):
        return False

    swap = home / _SWAP
    try:
        for version in "old", "new":
            (swap / version).mkdir(parents=True)
        for path, draft in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            placed = swap / "new" / _flat_name(path, home)
            (_duplicate if spent else shutil.copyfile)(draft, placed)
            _flush(placed)
        if _can_link(swap):
            for path in old:
                _duplicate(path, swap / "old" / _flat_name(path, home))
            _point(swap / "current", swap / "old", swap)
            for path in sorted(old | set(new)):
                _point(path, swap / "current" / _flat_name(path, home), swap)
            _point(swap / "current", swap / "new", swap)
        else:
            for path in old:  # the names alone tell `finish_swap` what to remove
                (swap / "old" / _flat_name(path, home)).touch()
            (swap / "new").replace(swap / "current")
    finally:
        finish_swap(drafts, home)
    return True


def finish_swap(paths: Collection[Path], home: Path) -> None:
    """Make plain files of the version that readers see, if a swap of these paths is under way or was killed."""
    swap = home / _SWAP
    current = swap / "current"
    if not swap.exists():
        return
    if current.exists():
        names = {file.name for version in ("old", "new", "current") for file in (swap / version).glob("*")}
        owned = [path.parent.resolve() / path.name for path in paths]
        for name in sorted(names):
            path = Path(os.path.normpath(home.resolve() / unquote(name)))
            if not any(map(path.is_relative_to, owned)):  # a copy of an export's model still names its lists
                continue
            if (current / name).exists():
                (swap / "next").unlink(missing_ok=True)
                _duplicate(current / name, swap / "next")
                (swap / "next").replace(path)
            else:
                path.unlink(missing_ok=True)
        if any((swap / "old").glob("*")):
            # A reader's `open` may have read a link just before it went, and not yet have followed it.
            time.sleep(_GRACE_SECONDS)
        current.replace(swap / "finished")
    for path in paths:
        _remove_empty_folders(path)
    shutil.rmtree(swap)


def read_whole[Value](home: Path, read: Callable[[Path], Value]) -> Value:
    """Call `read` on a model's folder, and again whenever a swap has come in between. This writes nothing."""
    current = home / _SWAP / "current"
    while True:
        before = _identities(current / MANIFEST, home / MANIFEST)
        try:
            value = read(current if before[0] else home)
        except Exception:
            if _identities(current / MANIFEST, home / MANIFEST) == before:
                raise
        else:
            if _identities(current / MANIFEST, home / MANIFEST) == before:
                return value


def _identities(*paths: Path) -> list[tuple[int, int] | None]:
    """What tells each file from its successor. The change time also moves when a swap links or unlinks the file."""
    identities: list[tuple[int, int] | None] = []
    for path in paths:
        try:
            status = path.stat()
            identities.append((status.st_ino, status.st_ctime_ns))
        except OSError:
            identities.append(None)
    return identities


def visible_files(path: Path) -> Iterator[Path]:
    """The file itself, or those in the folder: what a swap of this path covers."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in path.iterdir():
            if not child.name.startswith("."):  # no draft has hidden files, so they are the user's or a reader's
                yield from visible_files(child)


def _flat_name(path: Path, home: Path) -> str:
    """A file's name within a version. The model's own files keep theirs, so a version is a model's folder too."""
    return quote(os.path.relpath(path, home), safe="")


def _flush(path: Path) -> None:
    """Without this, a power cut could keep the swap and lose the contents."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _duplicate(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source.resolve())
    except OSError:  # the file system has no hard links, or the file belongs to another account
        shutil.copyfile(source, target)
        _flush(target)


def _can_link(swap: Path) -> bool:
    if os.name == "nt":  # Windows cannot rename one link to a folder over another
        return False
    try:
        (swap / "next").symlink_to("old")
    except OSError:
        return False
    return True


def _point(link: Path, target: Path, swap: Path) -> None:
    """Put a link in the place of whatever is there. It is relative, so that it holds in a copy or under a mount."""
    within_swap = target.relative_to(swap)
    (swap / "next").unlink(missing_ok=True)
    (swap / "next").symlink_to(os.path.relpath(swap.resolve() / within_swap, link.parent.resolve()))
    (swap / "next").replace(link)


def _remove_empty_folders(path: Path) -> None:
    if path.is_dir() and not path.name.startswith("."):
        for child in path.iterdir():
            _remove_empty_folders(child)
        with suppress(OSError):
            path.rmdir()
