"""Fit one model on one view, stopping early where there are validation cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from nextitem.base.console import notes
from nextitem.base.settings import Settings
from nextitem.models.base import Model
from nextitem.models.inputs import Inputs
from nextitem.training.progress import Checkpoint, Progress
from nextitem.training.settings import TrainSettings

Validate = Callable[[Model], dict[str, float]]

_CHECKPOINTS = 6  # over a whole schedule


@dataclass
class Fit:
    model: Model
    best_epoch: int = 0  # 0 for a model that has no epochs
    curve: list[dict[str, float]] = field(default_factory=list)
    checkpoint: Checkpoint | None = None  # from a little before the best epoch, or the one that was asked for


def fit_model(
    kind: type[Model],
    config: Settings,
    inputs: Inputs,
    settings: TrainSettings,
    epochs: int,
    validate: Validate | None = None,
    resumable: bool = False,
    start: Checkpoint | None = None,
    progress_file: Path | None = None,
    keep_epoch: int | None = None,
) -> Fit:
    """With `validate`, return the model as it was after its best epoch; without it, after the last.

    The checkpoint is that of `keep_epoch`, or of the start if that is later.
    """
    if not has_epochs(kind):
        model = kind(config, inputs.sizes)
        model.learn(inputs)
        return Fit(model)
    from nextitem.training.loop import Trainer

    trainer, progress = Trainer(kind, config, inputs, settings), Progress.load(progress_file)
    model, kept, spacing = trainer.model, progress.checkpoints, -(-epochs // _CHECKPOINTS)
    if "latest" in kept:
        notes.info("Resuming %s after epoch %d.", inputs.view.name, kept["latest"].epoch)
    if start := kept.get("latest", start):
        trainer.resume(*start)
        if keep_epoch is not None:
            kept.setdefault("before best", start)

    def has_stalled(epoch: int) -> bool:
        return "best" in kept and epoch - kept["best"].epoch >= settings.patience

    started = perf_counter()
    for epoch, loss in trainer.epochs(0 if start and has_stalled(start.epoch) else epochs):
        line = f"{inputs.view.name} epoch {epoch}/{epochs}: {perf_counter() - started:.1f} s, loss {loss:.4f}"
        if validate:
            figures = validate(model)
            progress.curve.append({"epoch": epoch, "loss": loss, **figures})
            line += ", validation " + ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
            if figures[settings.monitor] >= max(point[settings.monitor] for point in progress.curve):
                kept["best"] = Checkpoint(epoch, model.state())
                for name in "older", "newer":
                    if name in kept and kept[name].epoch + spacing / 2 <= epoch:
                        kept["before best"] = kept[name]
        if resumable and (epochs - epoch) % spacing == 0 and epoch < epochs:
            if "newer" in kept:
                kept["older"] = kept["newer"]
            kept["newer"] = Checkpoint(epoch, trainer.state())
        if epoch == keep_epoch:
            kept["before best"] = Checkpoint(epoch, trainer.state())
        if progress_file:
            Progress(progress.curve, kept | {"latest": Checkpoint(epoch, trainer.state())}).save(progress_file)
        notes.info("%s", line)
        if has_stalled(epoch):
            break
        started = perf_counter()

    last = Checkpoint(epochs, model.state())  # which also names what the model can explain
    best = kept.get("best", last)
    model.restore(best.arrays)
    return Fit(model, best.epoch, progress.curve, kept.get("before best"))


def has_epochs(kind: type[Model]) -> bool:
    return hasattr(kind, "encode")  # asked this way so that a model without gradients never imports torch
