"""Next-item recommenders, from raw logs to evaluated models."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from nextitem.serving.recommender import Recommender


def load(folder: str | PathLike[str]) -> Recommender:
    """Open a model saved by `nextitem fit` or by the train stage."""
    from nextitem.serving.recommender import Recommender

    return Recommender(folder)
