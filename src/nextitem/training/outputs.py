"""What a train stage leaves behind."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nextitem.base.storage import Arrays, staged_folder, write_arrays, write_text
from nextitem.data.model_files import VALIDATION
from nextitem.models.saved import Trained

CURVES = ("loss.csv", "validation.csv")


def save_run(
    trained: Trained, validation: Arrays, curve: Sequence[Mapping[str, float]], out: Path, curves: Path
) -> None:
    with staged_folder(out) as draft:
        trained.save(draft)
        write_arrays(draft / VALIDATION, validation)
    # A file for each plot, since DVC draws one plot of a stage's file.
    for name, columns in zip(CURVES, (["epoch", "loss"], [key for key in curve[0] if key != "loss"]), strict=True):
        rows = [",".join(columns), *(",".join(f"{point[key]:.6g}" for key in columns) for point in curve)]
        write_text(curves / name, "\n".join(rows) + "\n")
