"""The vectors that come with a dataset: the items' own, and those of the entities that they are linked to."""

from pathlib import Path

import numpy as np
import polars as pl

from nextitem.data.arrays import unit_rows
from nextitem.datasets.tables import ENTITY_VECTORS, VECTOR


def has_vectors(tables: Path) -> bool:
    return (tables / ENTITY_VECTORS).exists() or bool(_vector_columns(tables))


def given_vectors(tables: Path) -> tuple[list[str], np.ndarray]:
    """The items that have any, and all of an item's vectors side by side, each of length 1 or 0."""
    items = pl.read_parquet(tables / "items.parquet", columns=["item", *_vector_columns(tables)], glob=False)
    parts = [_matrix(column) for column in items.drop("item")]
    if (tables / ENTITY_VECTORS).exists():
        parts.append(_entity_sums(tables, items["item"]))
    vectors = np.hstack([unit_rows(part) for part in parts])
    has_any = vectors.any(1)
    return items["item"].filter(pl.Series(has_any)).to_list(), vectors[has_any]


def _vector_columns(tables: Path) -> list[str]:
    columns = pl.scan_parquet(tables / "items.parquet", glob=False).collect_schema()
    return [name for name in columns if name.startswith(VECTOR)]


def _matrix(cells: pl.Series) -> np.ndarray:
    width = cells.list.len().to_numpy()[cells.is_not_null()].max(initial=1)
    matrix = np.zeros((len(cells), int(width)), np.float32)
    matrix[cells.is_not_null()] = cells.drop_nulls().list.to_array(int(width)).to_numpy()
    return matrix


def _entity_sums(tables: Path, items: pl.Series) -> np.ndarray:
    entities = pl.read_parquet(tables / ENTITY_VECTORS, glob=False).filter(kind="entity")
    triples = pl.read_parquet(tables / "triples.parquet", glob=False).filter("head_is_item", ~pl.col("tail_is_item"))
    links = triples.join(items.to_frame("head").with_row_index("item"), "head", maintain_order="left")
    links = links.join(entities.select(tail="name").with_row_index("entity"), "tail", maintain_order="left")
    vectors = _matrix(entities["vector"])
    sums = np.zeros((len(items), vectors.shape[1]), np.float32)
    np.add.at(sums, links["item"].to_numpy(), vectors[links["entity"].to_numpy()])
    return sums
