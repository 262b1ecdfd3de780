"""Single files compressed with gzip, Zstandard, bzip2 or xz."""

import lzma
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.limits import check_expansion

_CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".xz": "xz"}
_CHUNK_BYTES = 1 << 20


def is_compressed(name: str) -> bool:
    return Path(name).suffix.lower() in _CODECS


def uncompressed_name(name: str) -> str:
    return name.rpartition(".")[0] if is_compressed(name) else name


def decompress(path: Path, name: str, out: Path) -> None:
    """The expansion is checked against the bytes read so far, so that a refusal comes early."""
    codec = _CODECS[path.suffix.lower()]
    opener: Any = lzma.LZMAFile if codec == "xz" else partial(pa.CompressedInputStream, compression=codec)
    line = 1
    with pa.OSFile(str(path)) as packed, opener(packed) as stream, out.open("wb") as unpacked:
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                unpacked.write(chunk)
                line += chunk.count(b"\n")
                check_expansion(packed.tell(), unpacked.tell(), f"{name}, line {line}")
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise InputError(f"{name} cannot be read, as if it were damaged or cut off: {error}") from None
