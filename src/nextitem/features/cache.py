"""Vectors kept by the content that gave them, so that an interrupted or repeated stage encodes only what is new."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from torch import nn

from nextitem.base.settings import Settings


class CacheSettings(Settings):
    cache: Path | None = None  # a folder; by default the user's own for caches

    @property
    def cache_folder(self) -> Path:
        folder = self.cache or user_cache_path("nextitem")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder


def digest(content: bytes) -> bytes:
    return sha256(content).digest()


class VectorCache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("create table if not exists vectors (digest blob primary key, vector blob not null)")

    def get(self, key: bytes) -> np.ndarray | None:
        row = self._connection.execute("select vector from vectors where digest = ?", [key]).fetchone()
        return row and np.frombuffer(row[0], np.float32)

    def put(self, keys: Sequence[bytes], vectors: Iterable[np.ndarray]) -> None:
        with self._connection:
            rows = zip(keys, (vector.tobytes() for vector in vectors), strict=True)
            self._connection.executemany("insert or replace into vectors values (?, ?)", rows)


@contextmanager
def open_cache(folder: Path, encoder: nn.Module, recipe: str) -> Iterator[VectorCache]:
    """A file for each set of weights. `recipe` names all else that the vectors depend on."""
    name = sha256(recipe.encode())
    for weight in encoder.state_dict().values():
        name.update(weight.float().cpu().contiguous().numpy())
    path = folder / f"vectors-{name.hexdigest()[:32]}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            yield VectorCache(connection)
    except sqlite3.Error as error:
        raise OSError(f"Could not use the cache {path}: {error}. It is safe to delete.") from None
