"""How long each model took to train. Kept out of the stages' outputs, which would otherwise never be the same twice."""

from pathlib import Path

from nextitem.base.storage import read_json, write_json


def note_seconds(root: Path, model: str, seconds: float) -> None:
    """`model` is the digest of its manifest, so a model that DVC restores finds its own time again."""
    write_json(_file(root, model), round(seconds, 2))


def seconds_of(root: Path, model: str) -> float | None:
    return read_json(_file(root, model)) if _file(root, model).exists() else None


def _file(root: Path, model: str) -> Path:
    return root / "data" / "timings" / f"{model}.json"
