"""The peers' node2vec walks, through their public calls, after a first call that compiles them."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

THREADS = int(os.environ["OMP_NUM_THREADS"])


def fastnode2vec(edges_file: str, walks: int, length: int, q: float) -> float:
    from fastnode2vec import Graph

    graph = Graph(np.loadtxt(edges_file, int).tolist(), directed=False, weighted=False, verbose=False)
    graph.generate_random_walk(length, 1.0, q, 0)
    starts, seconds = np.arange(len(graph.node_names)).repeat(walks), []
    for threads in {1, THREADS}:  # the faster counts
        started, parts = perf_counter(), [part.tolist() for part in np.array_split(starts, threads)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda part: [graph.generate_random_walk(length, 1.0, q, node) for node in part], parts))
        seconds.append(perf_counter() - started)
    return min(seconds)


def pecanpy(edges_file: str, walks: int, length: int, q: float) -> float:
    from pecanpy.pecanpy import SparseOTF

    graph = SparseOTF(p=1, q=q, workers=THREADS)
    graph.read_edg(edges_file, weighted=False, directed=False)
    seconds = []
    for count, steps in (1, 1), (1, 1), (walks, length - 1):
        started = perf_counter()
        graph.simulate_walks(count, steps)
        seconds.append(perf_counter() - started)
    return seconds[2] - seconds[1]  # it compiles again in every call


if __name__ == "__main__":
    name, edges_file, walks, length, q = sys.argv[1:]
    walker = {"fastnode2vec": fastnode2vec, "pecanpy": pecanpy}[name]
    print(json.dumps({"seconds": walker(edges_file, int(walks), int(length), float(q))}))
