"""Recall, MRR, NDCG, AUC and coverage, from ranks."""

from collections.abc import Iterable

import numpy as np

from nextitem.core.arrays import Ragged
from nextitem.evaluation.ranking import MISS, Ranking


def per_query(ranks: Ragged, k: int) -> dict[str, np.ndarray]:
    """Each query's figures at k. `ranks` lists the ranks of each query's targets, of which it has at least one."""
    firsts, counts = ranks.offsets[:-1], np.diff(ranks.offsets)
    hit = (ranks.values != MISS) & (ranks.values <= k)
    rank = np.where(hit, ranks.values, np.inf)
    ideal = np.cumsum(1 / np.log2(np.arange(min(k, counts.max())) + 2))[np.minimum(counts, k) - 1]
    return {
        "recall": np.add.reduceat(hit.astype(float), firsts) / counts,
        "mrr": np.maximum.reduceat(1 / rank, firsts),
        "ndcg": np.add.reduceat(1 / np.log2(rank + 1), firsts) / ideal,
    }


def measure(ranking: Ranking, targets: Ragged, cutoffs: Iterable[int], items: int) -> dict[str, float]:
    """Means over the queries. Coverage is the share of the `items` that appear in any list."""
    figures = {}
    if ranking.beaten is not None:  # MIND's own: its MRR is a mean over all of an impression's clicks
        for name, values in ("auc", ranking.beaten), ("mrr", 1 / ranking.ranks):
            figures[name] = float((np.add.reduceat(values, targets.offsets[:-1]) / np.diff(targets.offsets)).mean())
    for k in cutoffs:
        for name, values in per_query(Ragged(targets.offsets, ranking.ranks), k).items():
            figures[f"{name}@{k}"] = float(values.mean())
        listed = ranking.items[:, :k]
        figures[f"coverage@{k}"] = int(np.count_nonzero(np.bincount(listed[listed >= 0]))) / items
    return figures
