"""Windows packed side by side into rows of equal width, for attention."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nextitem.models.layers.batch import Batch


class Grid:
    """R rows of W slots. Short windows share a row, so that little of it is padding."""

    def __init__(self, batch: Batch) -> None:
        self.width = width = int(batch.lengths.max())
        order = np.argsort(-batch.lengths, kind="stable")
        firsts, free = [], 0
        for length in batch.lengths[order].tolist():
            if free % width + length > width:
                free += -free % width
            firsts.append(free)
            free += length
        self.rows = -(-free // width)
        slots = np.repeat(np.array(firsts)[np.argsort(order)], batch.lengths) + batch.steps
        # An empty slot borrows token 0, as a window of its own that nothing reads.
        tokens, steps = np.zeros((2, self.rows * width), np.int64)
        tokens[slots], steps[slots] = np.arange(len(slots)), batch.steps
        self._slots, self._tokens, self._steps = batch.tensor(slots), batch.tensor(tokens), batch.tensor(steps)

    def pack(self, tokens: Tensor) -> Tensor:
        """[T, d] -> [R, W, d]"""
        return tokens.index_select(0, self._tokens).view(self.rows, self.width, -1)

    def unpack(self, grid: Tensor) -> Tensor:
        """[R, W, d] -> [T, d]"""
        return grid.reshape(self.rows * self.width, -1).index_select(0, self._slots)

    @cached_property
    def distance(self) -> Tensor:
        """[W, W]: how many steps the column lies before the row."""
        steps = torch.arange(self.width, device=self._steps.device)
        return steps[:, None] - steps

    @cached_property
    def visible(self) -> Tensor:
        """[R, W, W]: true where the column is the row's own token, or an earlier one of its window."""
        return (self.distance >= 0) & (self.distance <= self._steps.view(self.rows, self.width, 1))

    @cached_property
    def mask(self) -> Tensor:
        """[R, W, W]: to add to attention logits."""
        return torch.where(self.visible, 0.0, -torch.inf)


def recent_mean(tokens: Tensor, batch: Batch, span: int) -> Tensor:
    """[T, d] -> [C, d]: the mean of each case's last `span` tokens."""
    grid = Grid(batch)
    weights = (grid.visible & (grid.distance < span)).to(tokens.dtype)
    return batch.at_cases(grid.unpack(weights / weights.sum(-1, keepdim=True) @ grid.pack(tokens)))
