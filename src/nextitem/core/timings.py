"""How long each model took to train. Kept out of the stages' outputs, which would otherwise never be the same twice."""

from pathlib import Path

from nextitem.core.storage import read_json, write_json

_FOLDER = Path("data", "timings")


def note_seconds(model: str, seconds: float) -> None:
    """`model` is the digest of its manifest, so a model that DVC restores finds its own time again."""
    write_json(_FOLDER / f"{model}.json", round(seconds, 2))


def seconds_of(model: str) -> float | None:
    path = _FOLDER / f"{model}.json"
    return read_json(path) if path.exists() else None
