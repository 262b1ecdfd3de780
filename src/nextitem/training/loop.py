"""The one training loop."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextitem.base import processes
from nextitem.base.console import progress
from nextitem.base.errors import diverged
from nextitem.base.hardware import choose_device, choose_dtype, repeatable
from nextitem.base.settings import Settings
from nextitem.base.storage import Arrays
from nextitem.models.inputs import Inputs
from nextitem.models.layers.batch import Batch
from nextitem.models.neural import NeuralModel
from nextitem.training.batches import Batches, Negatives
from nextitem.training.losses import Contrast, ranking_loss
from nextitem.training.optimizer import Optimizer
from nextitem.training.settings import TrainSettings

_CHECK_EVERY = 20  # steps between looks at the loss, which make a GPU wait


class Trainer:
    def __init__(self, kind: type[Any], config: Settings, inputs: Inputs, settings: TrainSettings) -> None:
        torch.manual_seed(settings.seed)
        view, device = inputs.view, choose_device(settings)
        self.model: NeuralModel = kind(config, inputs.sizes)
        self.model.learn(inputs)
        self.model.to(device)
        self._label = view.name
        self._settings = settings
        self._dtype = choose_dtype(settings, device)
        recency = settings.recency if view.rules.chronological else 0
        cases, width = self.model.examples(view)
        self._batches = Batches(cases, width, settings.batch_size, recency, device)
        self._negatives = Negatives(view.popularity, settings)
        self._log_chances = torch.tensor(np.log(self._negatives.chances), dtype=torch.float32, device=device)
        self._optimizer = Optimizer(self.model, settings, settings.epochs * len(self._batches))
        self._epochs_done = 0

    def state(self) -> Arrays:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self._tensors().items()}

    @torch.no_grad()
    def resume(self, epochs_done: int, state: Arrays) -> None:
        """Go on from the state of a trainer whose view may have had fewer items."""
        for name, tensor in self._tensors().items():
            tensor[tuple(map(slice, state[name].shape))] = torch.from_numpy(state[name]).to(tensor.device)
        with repeatable(self.model.device):
            self.model.eval()  # renews whatever the model derives from its weights
        self._epochs_done = epochs_done
        self._optimizer.taken = epochs_done * len(self._batches)

    def _tensors(self) -> dict[str, Tensor]:
        weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        moments = {name: self._optimizer.moments(weight) for name, weight in weights.items()}
        return weights | {f"{name}/{n}": each for name, parts in moments.items() for n, each in enumerate(parts)}

    def epochs(self, count: int) -> Iterator[tuple[int, float]]:
        """Follow the schedule up to epoch `count`. Yield each epoch's number and mean loss, in eval mode."""
        for epoch in range(self._epochs_done, count):
            with repeatable(self.model.device):
                loss = self._train_epoch(epoch, count)
                self.model.eval()
            self._epochs_done = epoch + 1
            yield epoch + 1, loss

    def _train_epoch(self, epoch: int, count: int) -> float:
        task = self.model.side_task
        batches = self.begin(epoch)
        if task and task.schedule == "pretrained" and not epoch:
            for _ in range(task.pretraining_steps):
                task.loss(self._random).backward()
                self._optimizer.step(counts=False)
        total = torch.zeros((), device=self.model.device)
        steps = len(self._batches)
        with progress() as bar:
            row = bar.add_task(f"{self._label} {epoch + 1}/{count}", total=count * steps, completed=epoch * steps)
            for step, batch in enumerate(batches, 1):
                total += self.step(batch)
                if step % _CHECK_EVERY == 0 or step == steps:
                    _stop_if_diverged(total, epoch + 1)
                bar.advance(row)
        return fmean(processes.gather(float(total))) / steps

    def begin(self, epoch: int) -> Iterator[Batch]:
        """An epoch's draws depend on no earlier one's, so a checkpoint need hold no generator."""
        self._random = np.random.default_rng([self._settings.seed, epoch, 1 + processes.rank()])
        torch.manual_seed(int(self._random.integers(2**62)))
        self._negatives.restart()
        self.model.train()
        return self._batches.epoch(np.random.default_rng([self._settings.seed, epoch]))

    def step(self, batch: Batch) -> Tensor:
        """Gives the loss. Nothing here may read a value from the device."""
        loss, task = self._loss(batch), self.model.side_task
        total = loss + task.loss(self._random) if task and task.schedule == "joint" else loss
        total.backward()
        if task and task.schedule == "alternating":
            self._optimizer.step(counts=False)
            task.loss(self._random).backward()
        self._optimizer.step()
        return loss.detach()

    def _loss(self, batch: Batch) -> Tensor:
        assert batch.queries.targets
        targets, settings = batch.queries.targets.values, self._settings
        if settings.shared_negatives:
            drawn = self._negatives.draw(self._random)
            columns = np.searchsorted(drawn[:-1], targets)
            own_columns = np.where(drawn[columns] == targets, columns, -1)
        else:
            drawn = self._negatives.draw_each(self._random, len(targets))
            own = drawn == targets[:, None]
            own_columns = np.where(own.any(1), own.argmax(1), -1)
        queries, items = self.model.vectors(batch, np.append(targets, drawn))
        positives, negatives = items.split([len(targets), drawn.size])
        log_chances, negatives = self._log_chances[batch.tensor(drawn)], negatives.unflatten(0, drawn.shape)
        contrast = Contrast(queries, positives, negatives, log_chances, batch.tensor(own_columns))
        loss = ranking_loss(contrast, settings, self._dtype, self.model.match)
        if settings.l2:
            loss = loss + settings.l2 * sum(part.square().sum(-1).mean() for part in (queries, positives, negatives))
        return loss


def _stop_if_diverged(total_loss: Tensor, epoch: int) -> None:
    if not math.isfinite(sum(processes.gather(float(total_loss)))):
        raise diverged(f"The loss in epoch {epoch}", "train.learning_rate", "train.item_learning_rate")
