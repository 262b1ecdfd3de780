"""One KG attention layer, forward and backward, beside its literal form with a vector for each triple."""

import json
import sys
from time import perf_counter

from benchmarks.measure import HERE, header, measure, row

DIM, RELATIONS, REPEATS = 64, 20, 3


def compare(entities: int, edges: int) -> None:
    header(f"Synthetic: {entities:,} entities, {edges:,} triples, d = {DIM}", "Time", "Added memory")
    for form in "factorised", "literal":
        result = measure(sys.executable, "-m", __name__, form, entities, edges, cwd=HERE.parent)
        row(form, f"{result.result['seconds']:.3f} s", f"{result.gigabytes - result.result['before']:.2f} GB")


def _time(form: str, entities: int, count: int) -> dict[str, float]:
    import numpy as np
    import psutil
    import torch

    from nextitem.data.arrays import offsets_of
    from nextitem.models.graph.edges import Edges
    from nextitem.models.graph.multimodal import KGAttention

    random = np.random.default_rng(0)
    heads, relations = np.divmod(
        np.sort(random.permutation(count) % entities * RELATIONS + random.integers(RELATIONS, size=count)), RELATIONS
    )
    ends = np.arange(entities), offsets_of(np.bincount(heads)), relations, random.integers(entities, size=count)
    edges, layer = Edges(*ends, torch.device("cpu")), KGAttention(DIM, "add")
    nodes, kinds = (torch.randn(rows, DIM, requires_grad=True) for rows in (entities, RELATIONS))

    def literal() -> torch.Tensor:
        parts = (nodes, edges.owners), (kinds, torch.from_numpy(relations)), (nodes, edges.tails)
        each = layer.triple(torch.cat([table.index_select(0, rows) for table, rows in parts], 1))
        weights = edges.softmax(torch.nn.functional.leaky_relu(layer.to_logit(each)[:, 0], 0.2))
        return layer.combine(nodes).index_add(0, edges.owners, weights[:, None] * each)

    before, seconds = psutil.Process().memory_info().rss / 1e9, []
    for _ in range(REPEATS):
        started = perf_counter()
        (literal() if form == "literal" else layer(nodes, kinds, edges)).square().sum().backward()
        seconds.append(perf_counter() - started)
    return {"seconds": min(seconds), "before": before}


if __name__ == "__main__":
    print(json.dumps(_time(sys.argv[1], *map(int, sys.argv[2:]))))
