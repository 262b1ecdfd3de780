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
    def latest(cls, queries: Queries, max_length: int, device: torch.device) -> Batch:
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
