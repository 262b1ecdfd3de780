"""Recall, MRR, NDCG, AUC and coverage, from ranks."""

from collections.abc import Iterable, Sequence

import numpy as np

from nextitem.data.arrays import Ragged
from nextitem.ranking.ranks import MISS, Ranking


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


def per_query_at(ranks: Ragged, cutoffs: Iterable[int], beaten: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The same under their full names. With `beaten`, also MIND's own, whose MRR is a mean over all of the clicks."""
    figures = {}
    if beaten is not None:
        for name, values in ("auc", beaten), ("mrr", 1 / ranks.values):
            figures[name] = np.add.reduceat(values, ranks.offsets[:-1]) / np.diff(ranks.offsets)
    return figures | {f"{name}@{k}": values for k in cutoffs for name, values in per_query(ranks, k).items()}


def measure(ranking: Ranking, targets: Ragged, cutoffs: Sequence[int], items: int) -> dict[str, float]:
    """Means over the queries. Coverage is the share of the `items` that appear in any list."""
    by_query = per_query_at(Ragged(targets.offsets, ranking.ranks), cutoffs, ranking.beaten)
    figures = {name: float(values.mean()) for name, values in by_query.items()}
    for k in cutoffs:
        listed = ranking.items[:, :k]
        figures[f"coverage@{k}"] = int(np.count_nonzero(np.bincount(listed[listed >= 0]))) / items
    return figures
