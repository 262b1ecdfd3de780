"""The files of a trained model's folder."""

from hashlib import sha256
from pathlib import Path

MANIFEST, WEIGHTS, ITEMS, USERS, NAMES = "model.json", "weights.safetensors", "items.json", "users.json", "names.json"
PARTS = WEIGHTS, ITEMS, USERS, NAMES  # the manifest has their checksums
EXCLUSIONS = "exclusions.safetensors"  # another such part, from format version 2 on: what business rules read
ARCHIVE = "archive.zip"  # what an update needs; a model answers queries without it
METRICS = "metrics.json"  # only `fit` puts the test figures beside the model
VALIDATION, OTHER_SEEDS = "validation.safetensors", "other-seeds"


def release_of(folder: Path) -> str:
    """A short name for a saved model, the same in every copy. The manifest has the checksums of the other files."""
    return sha256((folder / MANIFEST).read_bytes()).hexdigest()[:12]


def seed_folders(folder: Path) -> list[Path]:
    """A run's own folder, and those of its repeats with other seeds."""
    return [folder, *sorted((folder / OTHER_SEEDS).glob("[0-9]*"), key=lambda path: int(path.name))]
