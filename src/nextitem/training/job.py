"""A run with the folders that it reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from nextitem.base.settings import Values
from nextitem.training.ensembles import train_ensemble
from nextitem.training.settings import Run
from nextitem.training.train import Watch, train


@dataclass(frozen=True)
class Job:
    run: Run
    split: Path
    features: Sequence[Path] = ()
    sources: Sequence[Path] = ()
    checkpoint_file: Path | None = None  # for a late state of the refit, from which training on all events can go on

    def changed(self, values: Values) -> Self:
        return replace(self, run=self.run.changed(values))

    def train_once(self, out: Path, curves: Path, resume: Path | None = None, watch: Watch | None = None) -> None:
        if self.sources:
            train_ensemble(self.run, self.split, self.features, self.sources, out, curves)
        else:
            train(self.run, self.split, self.features, out, curves, resume, watch, self.checkpoint_file)
