"""One of a dataset's files, compressed or not, with the settings for reading it."""

import codecs
import re
import shutil
import weakref
from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import mkdtemp

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.compression import decompress, is_compressed, uncompressed_name
from nextitem.datasets.parsing.limits import LINE_CHARACTERS, too_long
from nextitem.datasets.settings import ColumnSettings

_UNDECODED = re.compile("[\udc80-\udcff\0]")


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str  # as the user knows it: the path may lie in a scratch folder
    encoding: str
    settings: ColumnSettings  # the dataset's, with this file's own on top
    scratch: Path | None = None

    @property
    def suffix(self) -> str:
        """In lower case, without the dot and the compression. Hive gives its Parquet files none."""
        if not self.path.suffix:
            with self.path.open("rb") as file:
                return "parquet" if file.read(4) == b"PAR1" else ""
        return Path(uncompressed_name(self.path.name)).suffix.lower().removeprefix(".")

    @cached_property
    def unpacked(self) -> Path:
        """The file itself, or a decompressed copy that lasts as long as this object."""
        if not is_compressed(self.path.name):
            return self.path
        folder = Path(mkdtemp(dir=self.scratch))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy = folder / uncompressed_name(self.path.name)
        decompress(self.path, self.name, copy)
        return copy

    @cached_property
    def has_quotes(self) -> bool:
        with self.unpacked.open("rb") as file:
            return any(b'"' in chunk for chunk in iter(partial(file.read, 1 << 20), b""))

    def lines(self, longest: int | None = LINE_CHARACTERS) -> Generator[str]:
        """Each line with its ending."""
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        number = 1
        try:
            with self.unpacked.open(encoding=encoding, errors="surrogateescape", newline="") as text:
                for line in iter(partial(text.readline, longest + 1 if longest else -1), ""):
                    if _UNDECODED.search(line):
                        raise UnicodeError
                    if longest and len(line) > longest:
                        raise too_long(f"{self.name}, line {number}")
                    yield line
                    number += 1
        except UnicodeError:
            raise InputError(
                f"{self.name}, line {number}: this is not {self.encoding} text (invalid or NUL bytes). "
                "Save the file as UTF-8, or name its encoding (such as cp1252, utf-16 or gb18030) in columns.encoding, "
                f"or for this file alone in columns.per_file.{self.path.name}.encoding."
            ) from None
