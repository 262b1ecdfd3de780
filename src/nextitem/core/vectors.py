"""Pretrained item vectors on disk: a Parquet file for each view, keyed by the users' own ids."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nextitem.core.errors import InputError
from nextitem.core.split import View


def write_vectors(folder: Path, view: View, vectors: np.ndarray) -> None:
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"item": view.item_ids, "vector": column})
    pq.write_table(table, folder / f"{view.name}.parquet", use_dictionary=False)


def read_vectors(folder: Path, view: View) -> np.ndarray:
    table = pq.ParquetFile(folder / f"{view.name}.parquet").read()
    if table["item"].to_pylist() != view.item_ids:
        raise InputError(f"The vectors in {folder} were learned on another dataset or split.")
    return table["vector"].combine_chunks().flatten().to_numpy().reshape(view.items, -1)
