import numba
import numpy as np
import pytest

from qkzoo._native.simd import gather, load, load_column, store
from qkzoo._native.vector import LANES


@numba.njit
def move(source, offsets, target):
    store(target, (0, 1), load(source, (2, 3)))
    store(target, target.shape[1] + 1, load(source, 2 * source.shape[1] + 3))
    store(target, (2, 1), load_column(source, (1, 4)))
    store(target, (3, 1), gather(source, (1, 2), load(offsets, 0)))
    store(target, (4, 1), 7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_loads_and_stores_reach_the_elements_that_numpy_does(dtype):
    source = np.random.default_rng(0).random((LANES + 1, LANES + 5), np.float32)
    offsets, target = np.arange(LANES)[::-1], np.zeros((5, LANES + 2), dtype)
    move(source, offsets.astype(np.float32), target)
    row = source[2, 3 : 3 + LANES]
    expected = [row, row, source[1:, 4], source[1, 2 + offsets], np.full(LANES, 7)]
    np.testing.assert_array_equal(target, np.pad(expected, [(0, 0), (1, 1)]))
