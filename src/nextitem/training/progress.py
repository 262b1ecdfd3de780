"""How far a fit has come, kept on disk after each epoch so that a killed one can go on."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from nextitem.base import processes
from nextitem.base.errors import InputError
from nextitem.base.storage import Arrays, read_arrays, write_arrays


class Checkpoint(NamedTuple):
    epoch: int
    arrays: Arrays


@dataclass
class Progress:
    """Its checkpoints are the trainer's, except `best`, which is the model's own state."""

    curve: list[dict[str, float]] = field(default_factory=list)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        if processes.rank():
            return
        record = json.dumps([self.curve, {name: each.epoch for name, each in self.checkpoints.items()}])
        arrays = {
            f"{name}:{key}": array for name, each in self.checkpoints.items() for key, array in each.arrays.items()
        }
        write_arrays(path, arrays | {"record": np.frombuffer(record.encode(), np.uint8)})

    @classmethod
    def load(cls, path: Path | None) -> Self:
        """A file that is absent or damaged means starting afresh."""
        progress = cls()
        if path and path.exists() and not processes.rank():
            with suppress(InputError):
                arrays = read_arrays(path)
                progress.curve, epochs = json.loads(arrays.pop("record").tobytes())
                progress.checkpoints = {name: Checkpoint(epoch, {}) for name, epoch in epochs.items()}
                for full_name, array in arrays.items():
                    name, _, key = full_name.partition(":")
                    progress.checkpoints[name].arrays[key] = array
        return processes.gather(progress)[0]


@contextmanager
def kept_until_done(folder: Path) -> Iterator[Path]:
    """The folder outlasts an interruption, but neither success nor a mistake that a second try would repeat."""
    try:
        yield folder
    except InputError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)
