"""The publish stage: the finished model and lists take the place of the last ones, together.

DVC deletes a stage's outputs before it runs, and replaces them for an experiment. The other stages therefore build
an export elsewhere, and only this one writes to the folder that readers use.
"""

import os
from pathlib import Path

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.locks import locked
from nextitem.base.storage import write_manifest
from nextitem.data.swap import swap_together

_PARTS = ("choice.json", "model", "lists")


def publish(built: Path, out: Path) -> None:
    if "DVC_EXP_BASELINE_REV" in os.environ:  # DVC sets it for the stages of every experiment
        notes.info("This is an experiment, so %s stays as it is. The experiment's export is in %s.", out, built)
        _fill_gaps(out)
        return
    for name in _PARTS:
        if not (built / name).exists():
            raise InputError(f"{built / name} is missing. Run `dvc repro` or `dvc pull`.")
    with locked(out):
        changed = swap_together({out / name: built / name for name in _PARTS}, out / "model")
    notes.info("Published %s." if changed else "%s is up to date.", out)


def _fill_gaps(out: Path) -> None:
    """DVC fails a stage whose outputs do not exist, as in an experiment before anything has been published."""
    for name in "model", "lists":
        (out / name).mkdir(parents=True, exist_ok=True)
    if not (out / "choice.json").exists():
        write_manifest(out / "choice.json", {"run": None})
