"""Put a finished choice, model and lists in the place of the last ones, together.

DVC deletes a stage's outputs before it runs, and replaces them for an experiment. The other stages therefore build
an export elsewhere, and only the publish stage writes to the folder that readers use.
"""

from pathlib import Path

from nextitem.base.console import notes
from nextitem.base.storage import write_manifest
from nextitem.data.swap import swap_together

CHOICE = "choice.json"
MODEL = "model"
LISTS = "lists"
PARTS = (CHOICE, MODEL, LISTS)


def model_in(folder: Path) -> Path:
    """The model of an export, or else the folder itself."""
    return folder / MODEL if (folder / CHOICE).exists() and (folder / MODEL).is_dir() else folder


def publish(export: Path, out: Path) -> None:
    """The caller holds the lock on `out`."""
    swap_together({out / name: export / name for name in PARTS}, out / MODEL)


def leave_unpublished(built: Path, out: Path) -> None:
    """DVC fails a stage whose outputs do not exist, as in an experiment before anything has been published."""
    notes.info("This is an experiment, so %s stays as it is. The experiment's export is in %s.", out, built)
    for name in MODEL, LISTS:
        (out / name).mkdir(parents=True, exist_ok=True)
    if not (out / CHOICE).exists():
        write_manifest(out / CHOICE, {"run": None})
