"""The folder that `fit` and `Recommender.save` write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nextitem.base.errors import InputError, some
from nextitem.base.locks import locked
from nextitem.base.storage import read_manifest, scratch_for, write_json
from nextitem.data.model_files import ARCHIVE, EXCLUSIONS, MANIFEST, METRICS, OTHER_SEEDS, PARTS, VALIDATION
from nextitem.data.swap import finish_swap, swap_together
from nextitem.models.saved import Trained
from nextitem.training.outputs import CURVES

SUMMARY = "data.json"
RANKS = "test.safetensors"
MODEL_FILES = (MANIFEST, *PARTS, EXCLUSIONS, ARCHIVE, OTHER_SEEDS, VALIDATION)
OUTPUTS = (*MODEL_FILES, METRICS, SUMMARY, *CURVES, RANKS)


def save_model(trained: Trained, metrics: Mapping[str, Any], out: Path) -> None:
    """The curves and ranks of a model that was there before go with it."""
    if out.is_file():
        raise InputError(f"{out} is a file. Give a folder.")
    with locked(out), scratch_for(out.resolve(), out) as draft:
        finish_swap([out / name for name in OUTPUTS], out)
        refuse_foreign_files(out)
        trained.save(draft)
        if metrics:
            write_json(draft / METRICS, metrics)
        swap_together({out / name: draft / name for name in OUTPUTS}, out)


def refuse_foreign_files(out: Path) -> None:
    taken = [name for name in OUTPUTS if (out / name).exists()]
    try:
        ours = not taken or "sha256" in read_manifest(out / MANIFEST)
    except (InputError, OSError):
        ours = False
    if not ours:
        raise InputError(f"{out} holds {some(taken)}, which are not from `nextitem fit`. Give another folder.")
