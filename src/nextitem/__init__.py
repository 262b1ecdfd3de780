"""Next-item recommenders, from raw logs to evaluated models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from nextitem.serving.recommender import Recommender

__version__ = "0.2.0"


def load(folder: str | PathLike[str], plugins: Iterable[str | PathLike[str]] = ()) -> Recommender:
    """Open a model saved by `nextitem fit` or by the train stage.

    If the folder is being replaced, the result is the whole of either the old model or the new one.
    """
    from nextitem.base.plugins import use_plugins
    from nextitem.data.swap import read_whole
    from nextitem.serving.recommender import Recommender

    use_plugins(plugins)
    return read_whole(Path(folder), Recommender)
