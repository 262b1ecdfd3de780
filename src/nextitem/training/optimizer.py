"""Row-wise Adagrad for the tables and AdamW or Adagrad for the rest; or plain Adam for all, as papers have it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.adamw import adamw

from nextitem.base.replicas import average_gradients
from nextitem.training.settings import TrainSettings


class Optimizer:
    """The rates may fall in a straight line to zero over `steps`. A layer may scale its own with a `rate_factor`.

    It calls torch's functional optimisers, because `torch.optim.Optimizer` spends seconds importing the compiler.
    """

    def __init__(self, model: nn.Module, settings: TrainSettings, steps: int) -> None:
        self._settings, self._steps, self.taken = settings, steps, 0
        tables = [layer.weight for layer in model.modules() if isinstance(layer, nn.Embedding) and layer.sparse]
        if settings.optimizer == "adam":
            tables = []
        self._tables: dict[Tensor, Tensor] = {table: table.new_zeros(len(table)) for table in tables}
        self._dense: dict[Tensor, tuple[Tensor, ...]] = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for weight in model.parameters()
            if weight not in self._tables and weight.requires_grad
        }
        factors: dict[Tensor, Any] = {}
        for layer in model.modules():
            if hasattr(layer, "rate_factor"):
                factors |= dict.fromkeys(layer.parameters(), layer.rate_factor)
        self._groups: dict[float, list[Tensor]] = {}
        for weight in self._dense:
            self._groups.setdefault(factors.get(weight, 1), []).append(weight)

    def moments(self, weight: Tensor) -> tuple[Tensor, ...]:
        return (self._tables[weight],) if weight in self._tables else self._dense[weight]

    @torch.no_grad()
    def step(self, counts: bool = True) -> None:
        """A step that does not count leaves the rates where they are."""
        settings = self._settings
        decay = 1 - self.taken / self._steps if settings.rate_decay else 1
        factor = min(decay, (self.taken + 1) / (settings.warmup_steps + 1))
        self.taken += counts
        for weight in self._dense:
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = torch.zeros_like(weight).index_add_(0, weight.grad._indices()[0], weight.grad._values())
        average_gradients(self._dense, self._tables)
        for table, squares in self._tables.items():
            if table.grad is not None:
                _adagrad_rows(table, table.grad, squares, factor * settings.item_learning_rate)
                table.grad = None
        for rate_factor, group in self._groups.items():
            if used := [weight for weight in group if weight.grad is not None]:
                self._step_dense(used, factor * settings.learning_rate * rate_factor)

    def _step_dense(self, weights: list[Tensor], rate: float) -> None:
        gradients: list[Any] = [weight.grad for weight in weights]
        means, variances, counts = map(list, zip(*(self._dense[weight] for weight in weights), strict=True))
        shared: dict[str, Any] = {"lr": rate, "weight_decay": self._settings.weight_decay, "eps": 1e-8}
        if self._settings.optimizer == "adagrad":
            adagrad(weights, gradients, variances, counts, lr_decay=0, maximize=False, **shared)
        elif self._settings.optimizer == "adam":
            shared |= {"beta1": 0.9, "beta2": 0.999, "maximize": False}
            adam(weights, gradients, means, variances, [], counts, fused=True, amsgrad=False, **shared)
        else:
            shared |= {"beta1": 0.9, "beta2": 0.98, "maximize": False}
            adamw(weights, gradients, means, variances, [], counts, fused=True, amsgrad=False, **shared)
        for weight in weights:
            weight.grad = None


def _adagrad_rows(table: Tensor, gradient: Tensor, squares: Tensor, rate: float) -> None:
    indices = gradient._indices()[0]
    rows, places = indices.unique(return_inverse=True) if indices.is_cpu else padded_unique(indices)
    summed = table.new_zeros(len(rows), table.shape[1]).index_add_(0, places, gradient._values())
    totals = squares.index_add_(0, rows, torch.linalg.vector_norm(summed, dim=1) ** 2 / table.shape[1])[rows]
    table.index_add_(0, rows, summed.mul_((-rate / (totals.sqrt() + 1e-12))[:, None]))


def padded_unique(rows: Tensor) -> tuple[Tensor, Tensor]:
    """`unique` with its inverse, filled up with zeros. A GPU need not stop to say how many there are."""
    ordered, order = rows.sort()
    numbers = (ordered.diff(prepend=ordered[:1]) != 0).cumsum(0)
    return torch.zeros_like(rows).scatter_(0, numbers, ordered), torch.empty_like(rows).scatter_(0, order, numbers)
