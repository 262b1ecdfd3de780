"""The graph stage: supplied triples, item attributes and the taxonomy as one numbered graph."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import PositiveInt

from nextitem.base.console import notes
from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import Names, Settings
from nextitem.base.storage import staged_folder
from nextitem.data.feature import ITEM_VECTORS, Feature
from nextitem.data.graph import Graph
from nextitem.data.split import Split
from nextitem.data.vectors import write_vectors
from nextitem.datasets.tables import TAXONOMY, category_entity
from nextitem.knowledge.vectors import given_vectors, has_vectors

NO_GRAPH = "A graph needs item attributes, a category or a triples file, and this dataset has none."
_PARENT = "parent category"


class GraphSettings(Settings):
    relations: Names | None = None  # keep only these
    min_triples: PositiveInt = 1  # drop the entities that are in fewer, except items and categories
    collaborative: bool = False  # add (user, interact, item) for the training events


def has_graph(tables: Path) -> bool:
    triples = pl.scan_parquet(tables / "triples.parquet", glob=False).select(pl.len()).collect().item()
    return bool(triples) or has_vectors(tables)


def build_graph(tables: Path, split_folder: Path, settings: GraphSettings, out: Path) -> None:
    if not (has_graph(tables) or settings.collaborative):
        raise InputError(NO_GRAPH)
    split = Split.load(split_folder)
    triples = pl.read_parquet(tables / "triples.parquet", glob=False).unique(maintain_order=True)
    items = pl.read_parquet(tables / "items.parquet", columns=["item", "taxonomy"], glob=False)
    catalogue = pl.Series("item", split.describable_ids, pl.String)
    paths = catalogue.to_frame().join(items, "item", "left", maintain_order="left")
    if settings.relations is not None:
        present = triples["relation"].unique().to_list()
        for name in set(settings.relations) - set(present):
            raise unknown("relation", name, present)
        triples = triples.filter(pl.col("relation").is_in(settings.relations))
    depth = paths.select(pl.col("taxonomy").list.len().max()).item() or 0
    levels = [
        paths.select(category_entity(pl.when(path.list.len() > level).then(path.list.head(level + 1)))).to_series()
        for level in range(depth if TAXONOMY in triples["relation"] else 0)
        for path in [pl.col("taxonomy")]
    ]
    graph = _pruned(_numbered(triples, levels, catalogue, settings.collaborative), settings.min_triples)
    if not (len(graph.triples) or settings.collaborative or has_vectors(tables)):
        raise InputError(f"graph.min_triples = {settings.min_triples} leaves no triple. Lower it.")
    with staged_folder(out) as draft:
        graph.save(draft)
        if has_vectors(tables):
            described, vectors = given_vectors(tables)
            notes.info("Graph: the dataset's own vectors describe %s items.", f"{len(described):,}")
            if described:
                write_vectors(draft / ITEM_VECTORS, described, vectors)
        Feature(draft, "graph", ["graph"], [], split.fingerprint).save()
    linked = np.count_nonzero(np.bincount(graph.triples[:, ::2].ravel(), minlength=graph.items)[: graph.items])
    notes.info(
        f"Graph: {len(graph.triples):,} triples of {len(graph.relations):,} relations join {linked:,} of "
        f"{graph.items:,} items and {len(graph.entities) - graph.items:,} other entities."
    )


def _numbered(triples: pl.DataFrame, levels: list[pl.Series], catalogue: pl.Series, collaborative: bool) -> Graph:
    branches = [
        pl.DataFrame({"head": child, "relation": _PARENT, "tail": parent, "head_is_item": False, "tail_is_item": False})
        for parent, child in pairwise(levels)
    ]
    triples = pl.concat([triples, *(edges.drop_nulls().unique(maintain_order=True) for edges in branches)])
    # An entity that is merely spelt like an item is another entity.
    ends = [triples[end].filter(~triples[f"{end}_is_item"]) for end in ("head", "tail")]
    others, relations = pl.concat(ends).unique().sort(), triples["relation"].unique().sort()

    def place(names: pl.Series, among: pl.Series, first: int = 0) -> pl.Series:
        return names.replace_strict(among, np.arange(len(among)) + first, default=-1, return_dtype=pl.Int32)

    heads, tails = (
        np.where(triples[f"{end}_is_item"], place(triples[end], catalogue), place(triples[end], others, len(catalogue)))
        for end in ("head", "tail")
    )
    numbered = np.stack([heads, place(triples["relation"], relations), tails], 1).astype(np.int32)
    paths = np.array([place(level, others, len(catalogue)) for level in levels], np.int32)
    paths = paths.reshape(len(levels), len(catalogue)).T
    entities = catalogue.to_list() + others.to_list()
    return Graph(numbered[(numbered >= 0).all(1)], paths, entities, relations.to_list(), collaborative)


def _pruned(graph: Graph, min_triples: int) -> Graph:
    kept = np.bincount(graph.triples[:, ::2].ravel(), minlength=len(graph.entities)) >= min_triples
    kept[: graph.items] = True
    kept[graph.paths[graph.paths >= 0]] = True
    triples = graph.triples[kept[graph.triples[:, ::2]].all(1)]
    numbers = np.append(np.cumsum(kept) - 1, -1).astype(np.int32)
    triples[:, ::2] = numbers[triples[:, ::2]]
    entities = [name for name, keep in zip(graph.entities, kept.tolist(), strict=True) if keep]
    return Graph(triples, numbers[graph.paths], entities, graph.relations, graph.collaborative)
