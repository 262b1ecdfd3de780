"""What a saved model keeps so that it can be updated: its events, its catalogue and its recipe, in one file.

Answering queries never reads it.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from nextitem.base.errors import InputError

TABLES, FEATURES, RECIPE = "tables", "features", "recipe.json"  # what it holds


@dataclass(frozen=True)
class Archive:
    content: bytes | Path  # a loaded model leaves it on disk
    checksum: str

    @classmethod
    def of(cls, files: Mapping[str, Path]) -> Archive:
        """The same files give the same bytes."""
        packed = BytesIO()
        with ZipFile(packed, "w") as archive:
            for name in sorted(files):
                with files[name].open("rb") as file, archive.open(ZipInfo(name), "w", force_zip64=True) as entry:
                    shutil.copyfileobj(file, entry)
        return cls(packed.getvalue(), sha256(packed.getbuffer()).hexdigest())

    def read(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        if not self.content.is_file():
            raise InputError(f"{self.content} is missing.")
        content = self.content.read_bytes()
        if sha256(content).hexdigest() != self.checksum:
            raise InputError(f"{self.content} is damaged, or belongs to another model.")
        return content

    def in_memory(self) -> Archive:
        """A copy that outlasts the model's folder."""
        return Archive(self.read(), self.checksum)

    def unpack(self, folder: Path) -> None:
        with ZipFile(BytesIO(self.read())) as archive:
            archive.extractall(folder)
