"""The kernels that a few queries at a time go through agree with numpy."""

import numpy as np
import pytest

from nextitem.base.errors import InputError
from nextitem.models.layers.narrow_product import narrow_product
from nextitem.ranking.ranker import best


@pytest.mark.parametrize("items", [1, 64, 301])
@pytest.mark.parametrize("width", [2, 4, 7, 15])
def test_the_narrow_product_is_the_matrix_product(items, width):
    random = np.random.default_rng(0)
    catalogue, queries = (random.standard_normal((rows, 19), np.float32) for rows in (items, width))
    out = np.empty((items, width), np.float32)
    narrow_product(catalogue, queries, out)
    np.testing.assert_allclose(out, catalogue @ queries.T, atol=1e-5)


@pytest.mark.parametrize("items", [30, 128, 1001])
@pytest.mark.parametrize("width", [1, 3, 63, 64, 100])
def test_the_best_items_are_those_of_a_stable_sort_at_any_width(items, width):
    scores = np.random.default_rng(0).integers(50, size=(items, width)).astype(np.float32)
    np.testing.assert_array_equal(best(scores, 10)[0], np.argsort(-scores.T, kind="stable")[:, :10])
    scores[-1, -1] = np.nan
    with pytest.raises(InputError, match="NaN"):
        best(scores, 10)
