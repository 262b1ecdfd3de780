"""A dataset's files, wherever they lie, and the account of what was read from them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path, PurePath
from tempfile import mkdtemp

from nextitem.core.errors import InputError, some
from nextitem.core.model_files import WEIGHTS
from nextitem.datasets.parsing.archives import ARCHIVE, unpack
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.settings import ColumnSettings

IMAGES = "images"


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Any letter case will do, and so will a gzipped copy."""
    base = PurePath(name).name.lower()
    return any(fnmatchcase(form, pattern.lower()) for pattern in patterns for form in (base, base.removesuffix(".gz")))


def _hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX"))


class Source:
    def __init__(self, path: Path, settings: ColumnSettings) -> None:
        self.path = path
        self.settings = settings
        self.rows_read: dict[str, int] = {}
        self.dropped: Counter[str] = Counter()
        self.unused_columns: list[str] = []
        roots = [path] if path.exists() else sorted(map(Path, glob(str(path), recursive=True)))  # noqa: PTH207
        self.names = {file: str(file) for root in roots for file in _walk(root)}
        self.named_directly = [root for root in roots if root.is_file() and not ARCHIVE.search(root.name)]
        self._loose = {(file.name, file.stat().st_size) for file in self.names}

    def unpack(self, patterns: Sequence[str], scratch: Path) -> None:
        """Add the matching files inside archives, and inside those, unless they already lie there unpacked."""

        def wanted(entry: str, size: int) -> bool:
            path = PurePath(entry)
            fits = matches(entry, patterns) or bool(ARCHIVE.search(entry))
            return fits and (path.name, size) not in self._loose and not any(map(_hidden, path.parts))

        for _ in range(2):
            for archive in [file for file in self.names if ARCHIVE.search(file.name)]:
                name, folder = self.names.pop(archive), Path(mkdtemp(dir=scratch))
                unpack(archive, name, folder, wanted)
                self.names |= {file: f"{name}/{file.relative_to(folder)}" for file in _walk(folder)}

    def all(self, *patterns: str, encoding: str = "utf-8") -> list[TextFile]:
        found = sorted((name, file) for file, name in self.names.items() if matches(file.name, patterns))
        return [TextFile(file, name, self.settings.encoding or encoding) for name, file in found]

    def optional(self, *patterns: str, encoding: str = "utf-8") -> TextFile | None:
        found = self.all(*patterns, encoding=encoding)
        if len(found) > 1:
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
        if not (_hidden(path.name) or path.name == IMAGES or holds_a_model) and path.exists():
            yield from _walk(path)
