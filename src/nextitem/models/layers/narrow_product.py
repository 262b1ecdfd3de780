"""The catalogue's scores for a few queries, as a server's batches have them.

BLAS is tuned for one column and for many. In between, on one thread, it took twice as long as this kernel.
"""

import numpy as np

from nextitem.base.jit import njit

NARROW_WIDTHS = range(2, 16)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def narrow_product(catalogue: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, [items, queries], from the vectors of both. Two items and four queries share their loads."""
    last_item = len(catalogue) - 1
    last_query = len(queries) - 1
    for i in range(0, len(catalogue), 2):
        j = min(i + 1, last_item)  # at an edge, the last row is computed again
        for a in range(0, len(queries), 4):
            b = min(a + 1, last_query)
            c = min(a + 2, last_query)
            d = min(a + 3, last_query)
            ia = ib = ic = id_ = ja = jb = jc = jd = np.float32(0)
            for column in range(catalogue.shape[1]):
                ia += catalogue[i, column] * queries[a, column]
                ib += catalogue[i, column] * queries[b, column]
                ic += catalogue[i, column] * queries[c, column]
                id_ += catalogue[i, column] * queries[d, column]
                ja += catalogue[j, column] * queries[a, column]
                jb += catalogue[j, column] * queries[b, column]
                jc += catalogue[j, column] * queries[c, column]
                jd += catalogue[j, column] * queries[d, column]
            out[i, a], out[i, b], out[i, c], out[i, d] = ia, ib, ic, id_
            out[j, a], out[j, b], out[j, c], out[j, d] = ja, jb, jc, jd
