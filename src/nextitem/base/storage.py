"""Versioned JSON and arrays on disk, and outputs that appear whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from nextitem.base.errors import InputError

FORMAT_VERSION = 2  # version 1 lacks some fields and files, which then take their defaults

Arrays = dict[str, np.ndarray]


@contextmanager
def scratch_for(path: Path, beside: Path | None = None, shared: bool = False) -> Iterator[Path]:
    """A temporary folder on the same disk.

    What a killed process left of the same work is removed first, unless the work is `shared` with living ones.
    The work goes by the path's name, so `beside` must be the path's parent or the path itself.
    """
    folder, prefix = beside or path.parent, f".nextitem-draft-{sha256(os.fsencode(path.name)).hexdigest()[:12]}-"
    folder.mkdir(parents=True, exist_ok=True)
    for stale in () if shared else folder.glob(f"{prefix}*"):
        shutil.rmtree(stale, ignore_errors=True)
    with TemporaryDirectory(dir=folder, prefix=prefix) as scratch:
        yield Path(scratch)


@contextmanager
def staged(path: Path, shared: bool = False) -> Iterator[Path]:
    """Give a path to write a file to, which takes the place of `path` only if the block succeeds."""
    with scratch_for(path, shared=shared) as scratch:
        yield (draft := scratch / path.name)
        draft.replace(path)


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """The same for a folder, which is absent for a moment. Folders that others read go through `data.swap`."""
    with scratch_for(path) as scratch:
        (draft := scratch / path.name).mkdir()
        yield draft
        aside = Path(mkdtemp(dir=scratch), path.name)
        try:
            if path.exists():
                path.replace(aside)
            draft.replace(path)
        except BaseException:
            if aside.exists() and not path.exists():
                aside.replace(path)
            raise


def digest(*paths: Path) -> str:
    """Of the contents of these files, and of those in these folders."""
    whole = sha256()
    for path in paths:
        for name in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if not name.is_dir():
                with name.open("rb") as file:
                    file_digest(file, lambda: whole)
    return whole.hexdigest()


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    indent = 2 if isinstance(content, dict) else None  # lists are ids, and may be millions long
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from None


def write_manifest(path: Path, content: Mapping[str, Any]) -> None:
    """The JSON file that describes a stored folder."""
    write_json(path, {"format_version": FORMAT_VERSION, **content})


def read_manifest(path: Path) -> dict[str, Any]:
    content = read_json(path)
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} is damaged, or was not written by nextitem: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this nextitem reads {FORMAT_VERSION}. Upgrade it.")
    return content


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray | None]) -> None:
    present = {name: np.asarray(array, order="C") for name, array in arrays.items() if array is not None}
    with staged(path) as draft:
        draft.touch()
        usual_mode = draft.stat().st_mode
        try:
            save_file(present, draft)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from None
        draft.chmod(usual_mode)  # safetensors makes its files private, so that no other account could serve the model


def read_arrays(path: Path) -> Arrays:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
