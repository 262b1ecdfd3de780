"""The processes that torchrun starts for one stage. Without torchrun there is one, and all of this does nothing."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nextitem.base.console import notes


@dataclass(frozen=True)
class _Group:
    rank: int = 0
    count: int = 1


# Only `together` sets it, so a program that has a process group of its own can still call nextitem in each process.
_group = ContextVar("group", default=_Group())  # noqa: B039 (it is frozen)


def rank() -> int:
    """This process's number, from 0."""
    return _group.get().rank


def count() -> int:
    return _group.get().count


@contextmanager
def together() -> Iterator[Callable[[Path], Path]]:
    """Join the others. Gives where this process writes an output: only the first one's is kept."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield lambda path: path
        return
    import torch
    from torch import distributed

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    # NCCL refuses two processes on one GPU. gloo takes their tensors through the host.
    has_own_gpu = gpus >= int(os.environ["LOCAL_WORLD_SIZE"])
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_own_gpu else "gloo")
    outside = _group.set(_Group(distributed.get_rank(), distributed.get_world_size()))
    if rank():
        notes.setLevel(logging.ERROR)
    try:
        with TemporaryDirectory() as scratch:
            yield lambda path: Path(scratch, *path.parts[bool(path.anchor) :]) if rank() else path
            gather(None)  # nobody leaves while another may still be listening
    finally:
        _group.reset(outside)
        distributed.destroy_process_group()


def share_of(batch: np.ndarray) -> np.ndarray:
    """This process's part of a training batch. Never empty: every process must take every step."""
    return np.array_split(batch, min(count(), len(batch)))[rank() % len(batch)]


def gather[Value](value: Value) -> list[Value]:
    """Each process's value, in order of rank."""
    values: list[Any] = [value] * count()
    if count() > 1:
        from torch import distributed

        distributed.all_gather_object(values, value)
    return values


def keep_greatest(*arrays: np.ndarray | None) -> None:
    """Set each element to the greatest that any process has there."""
    if count() > 1:
        import torch

        for array in arrays:
            if array is not None and array.size:
                torch.distributed.all_reduce(torch.from_numpy(array), torch.distributed.ReduceOp.MAX)
