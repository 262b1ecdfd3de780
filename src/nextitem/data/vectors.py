"""Vectors on disk: Parquet, keyed by the users' own ids, so that they outlive a split and can be used elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def write_vectors(path: Path, names: Sequence[str], vectors: np.ndarray, key: str = "item") -> None:
    column = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32, copy=False).ravel(), vectors.shape[1])
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({key: pa.array(names, pa.large_string()), "vector": column}), path, use_dictionary=False)


def read_vectors(path: Path, names: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """All the file's vectors, and for each name its row there, or -1."""
    keys, column = pq.ParquetFile(path).read().columns
    rows = pc.index_in(pa.array(names, pa.large_string()), value_set=keys).fill_null(-1).to_numpy()
    return column.combine_chunks().flatten().to_numpy().reshape(len(keys), -1), rows


def read_names(path: Path) -> list[str]:
    file = pq.ParquetFile(path)
    return file.read(file.schema_arrow.names[:1]).column(0).to_pylist()
