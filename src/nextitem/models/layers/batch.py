"""Histories as tensors: unpadded windows of events, each read once for all the cases that end in it."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nextitem.data.arrays import changes, offsets_of, ranges, run_offsets
from nextitem.data.queries import Queries
from nextitem.models.layers.device import on_device


class Batch:
    """T tokens in windows laid end to end, and C cases, each of which ends at one token."""

    def __init__(self, queries: Queries, starts: np.ndarray, device: torch.device) -> None:
        """`starts` gives the first event that each case may read. Neighbours with the same start share a window."""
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
    def latest(cls, queries: Queries, max_length: int, device: torch.device) -> Batch:
        """Each case reads its own last `max_length` events."""
        return cls(queries, np.maximum(queries.starts, queries.ends - max_length), device)

    def tensor(self, indices: np.ndarray) -> Tensor:
        return on_device(indices, self.device)

    @cached_property
    def items(self) -> Tensor:
        return self.tensor(self.queries.log.items[self.events])

    @cached_property
    def actions(self) -> Tensor:
        """[T], from 1; 0 stands for an unknown action."""
        known = self.queries.log.actions
        return self.tensor(np.zeros_like(self.events) if known is None else known[self.events] + 1)

    def at_cases(self, tokens: Tensor) -> Tensor:
        """[T, d] -> [C, d]: the last token of each case."""
        if np.array_equal(self.case_tokens, np.arange(len(self.events))):
            return tokens
        return tokens.index_select(0, self.tensor(self.case_tokens))
