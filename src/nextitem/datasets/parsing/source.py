"""A dataset's files, wherever they lie, and the account of what was read from them."""

import filecmp
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path, PurePath
from tempfile import mkdtemp

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.data.model_files import WEIGHTS
from nextitem.datasets.parsing.archives import ARCHIVE, unpack
from nextitem.datasets.parsing.compression import uncompressed_name
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.settings import ColumnSettings

IMAGES = "images"
_BOOKKEEPING = ("_success", "_temporary", "_started_*", "_committed_*", "_*metadata", "__macosx", "__pycache__")


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Any letter case will do, and so will a compressed copy."""
    base = PurePath(name).name.lower()
    forms = base, uncompressed_name(base)
    return any(fnmatchcase(form, pattern.lower()) for pattern in patterns for form in forms)


def _hidden(name: str) -> bool:
    """Hidden files, a spreadsheet's lock, and what Spark and archivers leave beside the data."""
    return name.startswith((".", "~$")) or (name.startswith("_") and matches(name, _BOOKKEEPING))


class Source:
    def __init__(self, path: Path, settings: ColumnSettings) -> None:
        self.path = path
        self.settings = settings
        self.rows_read: dict[str, int] = {}
        self.dropped: Counter[str] = Counter()
        self.unreadable_values: Counter[str] = Counter()  # by column; these count as missing
        self.unused_columns: list[str] = []
        self.applied: set[str] = set()  # the settings that a reader has had a use for
        self.date_orders: set[str | None] = set()  # of the files with times
        roots = [path] if path.exists() else sorted(map(Path, glob(str(path), recursive=True)))  # noqa: PTH207
        self.names = {file: str(file) for root in roots for file in _walk(root)}
        self.named_directly = [root for root in roots if root.is_file() and not ARCHIVE.search(root.name)]
        self._loose = {(file.name, file.stat().st_size) for file in self.names}
        self._scratch: Path | None = None

    def add_beside(self, patterns: Sequence[str]) -> None:
        """Add the matching files that lie beside those that were named directly."""
        folders = sorted({file.parent for file in self.named_directly})
        beside = (file for folder in folders for file in sorted(folder.iterdir()))
        added = [file for file in beside if matches(file.name, patterns) and file.is_file() and file not in self.names]
        for file in added:
            notes.info("Also reading %s, which lies beside the events.", file)
            self.names[file] = str(file)

    def unpack(self, patterns: Sequence[str], scratch: Path) -> None:
        """Add the matching files inside archives, and inside those, unless they already lie there unpacked."""

        def wanted(entry: str, size: int) -> bool:
            path = PurePath(entry)
            fits = matches(entry, patterns) or bool(ARCHIVE.search(entry))
            is_data = not any(_hidden(part) or part == IMAGES for part in path.parts)
            return fits and is_data and (path.name, size) not in self._loose

        self._scratch = scratch
        for _ in range(2):
            for archive in [file for file in self.names if ARCHIVE.search(file.name)]:
                name, folder = self.names.pop(archive), Path(mkdtemp(dir=scratch))
                unpack(archive, name, folder, wanted)
                self.names |= {file: f"{name}/{file.relative_to(folder)}" for file in _walk(folder)}

    def use_as(self, file: Path, stem: str) -> None:
        """Read a file of any name as `<stem>.*`, in place of those that are so named."""
        if not file.is_file():
            raise InputError(f"{file} is not a file.")
        displaced = [path for path, name in self.names.items() if matches(name, [f"{stem}.*"]) or path.samefile(file)]
        self.names = {path: name for path, name in self.names.items() if path not in displaced}
        suffix = Path(uncompressed_name(file.name)).suffix + file.name.removeprefix(uncompressed_name(file.name))
        self.names[Path(shutil.copyfile(file, Path(mkdtemp(dir=self._scratch), stem + suffix)))] = str(file)

    def all(self, *patterns: str, encoding: str = "utf-8") -> list[TextFile]:
        found = sorted((name, file) for file, name in self.names.items() if matches(file.name, patterns))
        return [self._file(file, name, encoding) for name, file in found]

    def _file(self, path: Path, name: str, usual_encoding: str) -> TextFile:
        settings = self.settings
        for pattern, own in self.settings.per_file.items():
            if pattern == path.name or matches(path.name, [pattern]):
                self.applied.add(f"per_file.{pattern}")
                settings = settings.model_copy(update=own.model_dump(exclude_unset=True))
        return TextFile(path, name, settings.encoding or usual_encoding, settings, self._scratch)

    def optional(self, *patterns: str, encoding: str = "utf-8") -> TextFile | None:
        """Exact copies, as some publishers' archives hold, count as one file."""
        found = self.all(*patterns, encoding=encoding)
        if not all(filecmp.cmp(found[0].path, other.path, shallow=False) for other in found[1:]):
            raise InputError(f"{self.path} holds {some(file.name for file in found)}. Keep one of them there.")
        return found[0] if found else None

    def one(self, *patterns: str, encoding: str = "utf-8") -> TextFile:
        if file := self.optional(*patterns, encoding=encoding):
            return file
        raise InputError(f"{self.path} has no {' or '.join(patterns)}.")

    def count(self, file: TextFile, rows: int) -> None:
        """Files go by their own names, so that the record is the same wherever the dataset lies."""
        self.rows_read[file.path.name] = self.rows_read.get(file.path.name, 0) + rows

    def drop(self, reason: str, rows: int) -> None:
        if rows:
            self.dropped[reason] += rows


def _walk(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
        return
    for path in sorted(root.iterdir()):
        holds_a_model = (path / WEIGHTS).exists()  # as after `fit . --out model`
        if _hidden(path.name) or path.name == IMAGES or holds_a_model:
            continue
        if not path.exists():
            raise InputError(f"{path} is a link to something that does not exist. Mend it or remove it.")
        yield from _walk(path)
