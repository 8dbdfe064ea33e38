import numpy as np
import pytest

from qkzoo.layers.backbones.matmul import multiply, workspace
from qkzoo.layers.backbones.transposition import transpose


@pytest.mark.parametrize("columns", [1, 16, 17, 48, 64, 65, 112, 200])
@pytest.mark.parametrize("rows", [1, 6, 13])
def test_tiles_of_every_width_cover_the_product_once(rows, columns):
    random = np.random.default_rng(0)
    a, b, c = random.random((rows, 9), np.float32), workspace(9, columns), workspace(rows, columns)
    b[:], c[:] = random.random(b.shape), np.nan
    for accumulate in (False, True):
        multiply(a, b, c, 7, columns, accumulate)
    np.testing.assert_allclose(c[:, :columns], 2 * a[:, :7] @ b[:7, :columns], rtol=1e-5)


@pytest.mark.parametrize("columns", [1, 8, 21])
@pytest.mark.parametrize("rows", [3, 8, 19])
def test_a_transposed_block_lands_in_its_place_and_nowhere_else(rows, columns):
    source = np.random.default_rng(0).random((rows, 30), np.float32)
    target, expected = np.zeros((2, 25, 27), np.float32)
    transpose(source, 5, columns, target, 2)
    expected[:columns, 2 : 2 + rows] = source[:, 5 : 5 + columns].T
    np.testing.assert_array_equal(target, expected)
