"""A text file, compressed or not, in a known encoding."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from nextitem.core.errors import InputError

_UNDECODED = re.compile("[\udc80-\udcff\0]")


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str  # as the user knows it: the path may lie in a scratch folder
    encoding: str = "utf-8"

    def open(self) -> pa.NativeFile:
        return pa.input_stream(str(self.path), compression="detect")

    def lines(self) -> Iterator[str]:
        """Each line with its ending."""
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        number = 0
        try:
            with io.TextIOWrapper(self.open(), encoding, errors="surrogateescape", newline="") as text:
                for line in text:
                    if _UNDECODED.search(line):
                        raise UnicodeError
                    number += 1
                    yield line
        except UnicodeError:
            raise InputError(
                f"{self.name}, line {number + 1}: this is not {self.encoding} text (invalid or NUL bytes). "
                "Save the file as UTF-8, or name its encoding in columns.encoding (such as cp1252, utf-16 or gb18030)."
            ) from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read past line {number}: {error}") from None
