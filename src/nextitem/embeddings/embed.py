"""The embed stage: vectors for both views of a split."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nextitem.base.console import notes
from nextitem.base.errors import InputError, diverged
from nextitem.base.storage import staged_folder, write_arrays
from nextitem.data.controls import shuffled_events, shuffled_graph
from nextitem.data.feature import CATEGORY_VECTORS, ITEM_VECTORS, PATHS, Feature
from nextitem.data.graph import Graph
from nextitem.data.split import VIEWS, Split, View
from nextitem.data.vectors import write_vectors
from nextitem.embeddings.settings import EmbedSettings, Item2VecSettings, LineSettings, TransESettings


def embed(split_folder: Path, graph_folder: Path | None, settings: EmbedSettings, out: Path) -> None:
    settings.check_inputs(graph_folder is not None)
    split, graph = Split.load(split_folder), None
    if graph_folder:
        Feature.load(graph_folder, split)
        graph = shuffled_graph(Graph.load(graph_folder), settings.shuffle, settings.seed)
    events = shuffled_events(split, settings.shuffle, settings.seed)
    reads_events = "order" in settings.signals or bool(graph and graph.collaborative)
    views_differ = reads_events and not np.array_equal(split.in_train, split.in_refit)
    notes.info("%s: %d epochs", settings.method, settings.epochs)

    # Each view keeps to one thread to stay repeatable, but the two can run side by side.
    with staged_folder(out) as draft, ThreadPoolExecutor() as pool:
        views = [events.view(name) for name in VIEWS[: 1 + views_differ]]
        list(pool.map(lambda view: _learn(view, graph, split.item_ids, settings, draft / view.name), views))
        if not views_differ:
            shutil.copytree(draft / "train", draft / "refit")
        Feature(draft, "embed", list(settings.signals), list(settings.shuffle), split.fingerprint).save()


def _learn(view: View, graph: Graph | None, ids: list[str], settings: EmbedSettings, out: Path) -> None:
    graph = graph.on(view) if graph else None
    if isinstance(settings, Item2VecSettings):
        from nextitem.embeddings.item2vec import item2vec

        items, vectors = item2vec(view, graph, settings)
    elif graph and isinstance(settings, LineSettings):
        items, vectors = _by_taxonomy(graph, settings, out)
    else:
        assert graph and isinstance(settings, TransESettings)
        items, vectors = _by_translation(graph.with_inverses(), settings, out)
    if not np.isfinite(np.linalg.norm(vectors, axis=1)).all():
        raise diverged(settings.method, "embed.learning_rate")
    write_vectors(out / ITEM_VECTORS, [ids[item] for item in items], vectors)


def _by_taxonomy(graph: Graph, settings: LineSettings, out: Path) -> tuple[np.ndarray, np.ndarray]:
    """An item's vector is the mean of its categories'."""
    from nextitem.embeddings.line import line

    placed = graph.paths >= 0
    if not placed.any():
        raise InputError("line needs a taxonomy, and the graph has none. Give the items a `category` column.")
    paths = graph.paths.copy()
    categories, paths[placed] = np.unique(paths[placed], return_inverse=True)
    vectors, items = line(paths, settings), np.flatnonzero(placed[:, 0])
    write_vectors(out / CATEGORY_VECTORS, [graph.entities[entity] for entity in categories], vectors, "category")
    write_arrays(out / PATHS, {"paths": paths})
    return items, (vectors[paths[items]] * placed[items, :, None]).sum(1) / placed[items].sum(1, keepdims=True)


def _by_translation(graph: Graph, settings: TransESettings, out: Path) -> tuple[np.ndarray, np.ndarray]:
    from nextitem.embeddings.transe import transe

    entities, relations = transe(graph, settings)
    write_vectors(out / "entities.parquet", graph.entities[graph.items :], entities[graph.items :], "entity")
    write_vectors(out / "relations.parquet", graph.relations, relations, "relation")
    items = np.unique(graph.triples[graph.triples[:, 0] < graph.items, 0])
    return items, entities[items]
