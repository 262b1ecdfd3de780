"""numba's `njit`, for installations that are read-only too."""

from collections.abc import Callable
from typing import Any

import numba


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Takes numba's options. Where numba finds no folder for its cache, each process compiles the kernel itself.

    A shared temporary folder is no substitute: the cache is pickled, so whoever can write there could run code here.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(**options)(function)
        except RuntimeError:  # any cause other than the cache is raised again below
            return numba.njit(**options | {"cache": False})(function)

    return decorate
