"""Fit one model on one view, stopping early where there are validation cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from nextitem.core.console import notes
from nextitem.core.settings import Settings
from nextitem.core.storage import Arrays
from nextitem.models.parts.base import Model
from nextitem.models.parts.inputs import Inputs
from nextitem.training.settings import TrainSettings

Judge = Callable[[Model], dict[str, float]]

_CHECKPOINTS = 6  # over a whole schedule


class Checkpoint(NamedTuple):
    epoch: int
    arrays: Arrays


@dataclass
class Fit:
    model: Model
    best_epoch: int = 0  # 0 for a model that has no epochs
    curve: list[dict[str, float]] = field(default_factory=list)
    checkpoint: Checkpoint | None = None  # from a little before the best epoch


def fit_model(
    kind: type[Model],
    config: Settings,
    inputs: Inputs,
    settings: TrainSettings,
    epochs: int,
    judge: Judge | None = None,
    resumable: bool = False,
    start: Checkpoint | None = None,
) -> Fit:
    """With a judge, return the model as it was after its best epoch; without one, after the last."""
    if not hasattr(kind, "encode"):  # asked this way so that a model without gradients never imports torch
        model = kind(config, inputs.sizes)
        model.learn(inputs)
        return Fit(model)

    from nextitem.training.loop import Trainer

    trainer = Trainer(kind, config, inputs, settings)
    if start:
        trainer.resume(*start)
    fit, best, best_state, started = Fit(trainer.model), -1.0, None, perf_counter()
    checkpoints: list[Checkpoint] = []
    spacing = -(-epochs // _CHECKPOINTS)
    for epoch, loss in trainer.epochs(epochs):
        line = f"{inputs.view.name} epoch {epoch}/{epochs}: {perf_counter() - started:.1f} s, loss {loss:.4f}"
        if judge is None:
            fit.best_epoch = epoch
        else:
            figures = judge(fit.model)
            fit.curve.append({"epoch": epoch, "loss": loss, **figures})
            line += ", validation " + ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
            if figures[settings.monitor] >= best:
                best, best_state, fit.best_epoch = figures[settings.monitor], fit.model.state(), epoch
                fit.checkpoint = next((each for each in checkpoints[::-1] if each.epoch + spacing / 2 <= epoch), None)
        notes.info("%s", line)
        if epoch - fit.best_epoch >= settings.patience:
            break
        if resumable and (epochs - epoch) % spacing == 0 and epoch < epochs:
            checkpoints = [*checkpoints[-1:], Checkpoint(epoch, trainer.state())]
        started = perf_counter()
    fit.model.restore(best_state or fit.model.state())
    return fit
