"""A few categorical facts about each item, read from the items table without polars."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_MOST = 6


def read_traits(items_file: Path, item_ids: list[str]) -> np.ndarray:
    """[items, kinds]: a code for the whole taxonomy path and for each of the first attributes, or -1."""
    file = pq.ParquetFile(items_file)
    names = [field.name for field in file.schema_arrow if pa.types.is_large_list(field.type)]
    table = file.read(["item", *names])
    rows = pc.index_in(pa.array(item_ids, pa.large_string()), value_set=table["item"].cast(pa.large_string()))
    columns: list[np.ndarray] = []
    for name in names:
        lists = table[name].combine_chunks().cast(pa.list_(pa.string())).take(rows)
        joined = pc.binary_join(lists, ">")
        codes = pc.dictionary_encode(pc.if_else(pc.equal(joined, ""), None, joined)).indices.fill_null(-1).to_numpy()
        if codes.max() > 0 and len(columns) < _MOST:
            columns.append(codes)
    return np.array(columns, np.int32).reshape(len(columns), len(item_ids)).T.copy()
