"""node2vec's walks, beside fastnode2vec and PecanPy: the same graph, walks and threads."""

from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.measure import THREADS, header, ours, peer, row
from nextitem.data.graph import Graph
from nextitem.embeddings.walks import walk
from nextitem.knowledge.build import GraphSettings, build_graph

WALKS, LENGTH, Q = 10, 40, 0.5


def compare(path: Path, format_name: str, work: Path) -> None:
    ours("prepare", path.absolute(), format_name, work)
    build_graph(work / "tables", work / "split", GraphSettings(), work / "graph")
    neighbours = Graph.load(work / "graph").neighbours()
    edges = np.column_stack([neighbours.owners, neighbours.values])
    np.savetxt(work / "edges.tsv", edges[edges[:, 0] < edges[:, 1]], "%d", "\t")
    starts = np.flatnonzero(np.diff(neighbours.offsets)).repeat(WALKS)

    walk(neighbours, starts[:1], LENGTH, 1, Q, seed=0)
    started = perf_counter()
    walks = walk(neighbours, starts, LENGTH, 1, Q, seed=0, threads=int(THREADS))
    as_array = perf_counter() - started
    walks.tolist()  # which is what the peers return
    as_lists = perf_counter() - started
    header(f"{walks.size / 1e6:.1f} M steps", "Peer", "nextitem", "Ratio", "nextitem, as Python lists", "Ratio")
    for name in "fastnode2vec", "pecanpy":
        theirs = peer("walkers", work, name, "edges.tsv", WALKS, LENGTH, Q).result["seconds"]
        cells = ((f"{seconds:.2f} s", f"{theirs / seconds:.1f}") for seconds in (as_array, as_lists))
        row(name, f"{theirs:.2f} s", *sum(cells, ()))
