"""Settings of the whole process. Only commands and stages make them, never a program that imports nextitem."""

import atexit
import gc
import os
from pathlib import Path


def speed_up() -> None:
    # Full collections over torch's and numba's objects, while importing and on exit, cost each command a second.
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)
    # Threads that spin while they wait make two fits at once ten times slower. Sleeping costs a lone fit a tenth.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Huge pages for torch's large tensors. Faulting in small ones took over half of a step on a large graph.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
