"""The one training loop."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextitem.core.console import progress
from nextitem.core.errors import InputError
from nextitem.core.hardware import choose_device, choose_dtype
from nextitem.core.settings import Settings
from nextitem.core.storage import Arrays
from nextitem.models.parts.batch import Batch
from nextitem.models.parts.inputs import Inputs
from nextitem.models.parts.neural import NeuralModel
from nextitem.training.batches import Batches, Negatives
from nextitem.training.losses import Contrast, ranking_loss
from nextitem.training.optimizer import Optimizer
from nextitem.training.settings import TrainSettings

_CHECK_EVERY = 50  # steps between looks at the loss, which make a GPU wait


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
        self._random = np.random.default_rng(settings.seed)
        self._batches = Batches(view, self.model.config.max_length, settings, device)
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
        self._epochs_done = epochs_done
        self._optimizer.taken = epochs_done * len(self._batches)

    def _tensors(self) -> dict[str, Tensor]:
        weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        moments = {name: self._optimizer.moments(weight) for name, weight in weights.items()}
        return weights | {f"{name}/{n}": each for name, parts in moments.items() for n, each in enumerate(parts)}

    def epochs(self, count: int) -> Iterator[tuple[int, float]]:
        """Follow the schedule up to epoch `count`. Yield each epoch's number and mean loss, in eval mode."""
        for epoch in range(self._epochs_done, count):
            self.model.train()
            total = torch.zeros((), device=self.model.device)
            with progress() as bar:
                steps = len(self._batches)
                task = bar.add_task(f"{self._label} {epoch + 1}/{count}", total=count * steps, completed=epoch * steps)
                for step, batch in enumerate(self._batches.epoch(self._random), 1):
                    loss = self._loss(batch)
                    loss.backward()
                    self._optimizer.step()
                    total += loss.detach()
                    if (step % _CHECK_EVERY == 0 or step == steps) and not math.isfinite(total):
                        raise InputError(
                            f"The loss diverged in epoch {epoch + 1}. "
                            "Lower train.learning_rate and train.item_learning_rate."
                        )
                    bar.advance(task)
            self.model.eval()
            self._epochs_done = epoch + 1
            yield epoch + 1, float(total) / steps

    def _loss(self, batch: Batch) -> Tensor:
        assert batch.queries.targets
        targets, drawn = batch.queries.targets.values, self._negatives.draw(self._random)
        columns = np.searchsorted(drawn[:-1], targets)
        items = batch.tensor(np.concatenate([targets, drawn]))
        positives, negatives = self.model.item_vectors(items).split([len(targets), len(drawn)])
        contrast = Contrast(
            queries=self.model.encode(batch),
            positives=positives,
            negatives=negatives,
            log_chances=self._log_chances[items[len(targets) :]],
            own_columns=batch.tensor(np.where(drawn[columns] == targets, columns, -1)),
        )
        loss, auxiliary = ranking_loss(contrast, self._settings, self._dtype), self.model.auxiliary_loss(batch)
        return loss if auxiliary is None else loss + auxiliary
