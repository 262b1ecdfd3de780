"""Histories as tensors: unpadded windows of events, each read once for all the cases that end in it."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nextitem.data.arrays import changes, offsets_of, owners_of, ranges, run_offsets
from nextitem.data.queries import Queries
from nextitem.models.layers.device import on_device


class Batch:
    """The histories of C cases, as T tokens (events) in windows laid end to end. Each case ends at one token.

    Args:
        queries: The cases.
        starts: The first event that each case may read. Neighbours with the same start share a window.
        device: Where the tensors go.
    """

    def __init__(self, queries: Queries, starts: np.ndarray, device: torch.device) -> None:
        self.queries = queries
        self.device = device
        cases = run_offsets(changes(starts))
        self.case_lengths = queries.ends - starts  # [C]
        self.lengths = np.maximum.reduceat(self.case_lengths, cases[:-1])  # [windows]
        self.offsets = offsets_of(self.lengths)
        self.events = ranges(starts[cases[:-1]], self.lengths)  # [T], into the log
        self.steps = ranges(np.zeros_like(self.lengths), self.lengths)  # [T], from 0 in each window
        self.case_tokens = np.repeat(self.offsets[:-1], np.diff(cases)) + self.case_lengths - 1  # [C]

    @classmethod
    def latest(cls, queries: Queries, max_length: int, device: torch.device) -> Self:
        """Return a batch in which each case reads its own latest events.

        Args:
            queries: The cases.
            max_length: The most events that a case reads.
            device: Where the tensors go.
        """
        return cls(queries, np.maximum(queries.starts, queries.ends - max_length), device)

    def tensor(self, indices: np.ndarray) -> Tensor:
        """Return integers as a tensor on the batch's device.

        Args:
            indices: An array of any shape.
        """
        return on_device(indices, self.device)

    @cached_property
    def items(self) -> Tensor:
        """Each token's item, [T]."""
        return self.tensor(self.queries.log.items[self.events])

    @cached_property
    def actions(self) -> Tensor:
        """Each token's action, [T], from 1; 0 stands for an unknown action."""
        known = self.queries.log.actions
        return self.tensor(np.zeros_like(self.events) if known is None else known[self.events] + 1)

    def at_cases(self, tokens: Tensor) -> Tensor:
        """Return the row of each case's last token, [C, d].

        Args:
            tokens: A row for each token, [T, d].
        """
        if np.array_equal(self.case_tokens, np.arange(len(self.events))):
            return tokens
        return tokens.index_select(0, self.tensor(self.case_tokens))


class Grid:
    """A batch as R rows of W slots, for attention. Short windows share a row, so that little of it is padding."""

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
        self._slots, self._tokens, self._steps = map(batch.tensor, (slots, tokens, steps))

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


class Prefixes:
    """P pairs of a case and a token, by case and then oldest first, for layers that read a token anew for each case."""

    def __init__(self, batch: Batch) -> None:
        lengths = batch.case_lengths
        self.cases = owners_of(offsets_of(lengths))
        self.tokens = ranges(batch.case_tokens - lengths + 1, lengths)
        self._cases, self._tokens, self._lengths = map(batch.tensor, (self.cases, self.tokens, lengths))

    def of_tokens(self, values: Tensor) -> Tensor:
        """[T, d] -> [P, d]"""
        return values.index_select(0, self._tokens)

    def of_cases(self, values: Tensor) -> Tensor:
        """[C, d] -> [P, d]"""
        return values.index_select(0, self._cases)

    def sum(self, values: Tensor) -> Tensor:
        """[P, d] -> [C, d]"""
        return values.new_zeros(len(self._lengths), values.shape[1]).index_add_(0, self._cases, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self._lengths[:, None]
