"""What ranking gives. Apart from the ranker, so that reading results imports no compiler."""

from dataclasses import dataclass

import numpy as np

MISS = 0  # the rank of a target that cannot be recommended: unseen in training, or excluded


@dataclass(frozen=True)
class Ranking:
    ranks: np.ndarray  # one per target, from 1
    items: np.ndarray  # [queries, k], best first; -1 where the candidates ran out
    scores: np.ndarray  # [queries, k]
    fallback: np.ndarray  # [queries]: true where the history had no known item, and popularity answered
    beaten: np.ndarray | None = None  # among given candidates: the share of the wrong ones below each target
