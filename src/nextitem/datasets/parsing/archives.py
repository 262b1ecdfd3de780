"""Unpack chosen files from zip, 7z and tar archives."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.limits import check_expansion

ARCHIVE = re.compile(r"\.(zip|7z|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)

Wanted = Callable[[str, int], bool]  # takes an entry's path and its size
Chooser = Callable[[list[tuple[str, int, bool]]], list[str]]


def unpack(archive: Path, name: str, into: Path, wanted: Wanted) -> None:
    """Refuses the whole archive if any entry, wanted or not, points outside it."""

    def chosen(entries: list[tuple[str, int, bool]]) -> list[str]:
        for entry, _, is_link in entries:
            path = PureWindowsPath(entry)  # takes both kinds of slash, and drives
            if path.anchor or ".." in path.parts or is_link:
                what = "is a link" if is_link else "points outside the archive's folder"
                raise InputError(f"{name}: the entry {entry!r} {what}, so nothing was unpacked.")
        sizes = {entry: size for entry, size, _ in entries if wanted(entry, size)}
        unpacked = sum(size for entry, size, _ in entries if entry in sizes)
        check_expansion(archive.stat().st_size, unpacked, f"{name}/{max(sizes, key=sizes.__getitem__, default='')}")
        return list(sizes)

    extract = {".zip": _zip, ".7z": _seven_zip}.get(archive.suffix.lower(), _tar)
    try:
        extract(archive, into, chosen)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise InputError(f"{name} is damaged, incomplete or locked ({error}). Download it again.") from None


def _zip(archive: Path, into: Path, chosen: Chooser) -> None:
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(into, chosen([(entry.filename, entry.file_size, False) for entry in opened.infolist()]))


def _tar(archive: Path, into: Path, chosen: Chooser) -> None:
    with tarfile.open(archive) as opened:
        for entry in chosen([(entry.name, entry.size, entry.issym() or entry.islnk()) for entry in opened]):
            if content := opened.extractfile(entry):
                (into / entry).parent.mkdir(parents=True, exist_ok=True)
                with (into / entry).open("wb") as file:
                    shutil.copyfileobj(content, file)


def _seven_zip(archive: Path, into: Path, chosen: Chooser) -> None:
    import py7zr

    try:
        with py7zr.SevenZipFile(archive) as opened:
            entries = chosen([(entry.filename, entry.uncompressed, entry.is_symlink) for entry in opened.list()])
            if entries:
                opened.extract(into, entries)
    except (py7zr.exceptions.ArchiveError, py7zr.exceptions.PasswordRequired) as error:
        raise RuntimeError(error) from None
