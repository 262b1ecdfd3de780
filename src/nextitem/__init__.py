"""Next-item recommenders, from raw logs to evaluated models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from nextitem.serving.recommender import Recommender


def load(folder: str | PathLike[str]) -> Recommender:
    """Open a model saved by `nextitem fit` or by the train stage.

    If the folder is being replaced, the result is the whole of either the old model or the new one.
    """
    from nextitem.core.swap import read_whole
    from nextitem.serving.recommender import Recommender

    return read_whole(Path(folder), Recommender)
