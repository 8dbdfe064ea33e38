"""A single-threaded matrix product for kernels to call on data that is already in cache.

numba cannot keep a tile of sums in vector registers by itself, so it is written in ``Lanes``.
"""

import numpy as np

from qkzoo.jit import compiled
from qkzoo.kan.lanes import loader, splatter, store
from qkzoo.layers.backbones.memory import Array

LANES = 16  # columns of a tile; its six rows then take 12 of AVX2's 16 registers
ZERO = np.float32(0)

load, splat = loader(LANES), splatter(LANES)


@compiled
def workspace(rows: int, columns: int) -> Array:
    """Return zeros that start on a cache line, with room for ``columns`` in whole tiles.

    An odd number of tiles keeps successive rows from competing for the same place in the cache.
    """
    width = (-(-columns // LANES) | 1) * LANES
    block = np.zeros(rows * width + LANES, np.float32)
    start = -np.int64(block.ctypes.data) // block.itemsize % LANES
    return block[start : start + rows * width].reshape(rows, width)


@compiled
def multiply(a: Array, b: Array, c: Array, depth: int, columns: int, accumulate: bool) -> None:
    """Write or add ``a[:, :depth] @ b[:depth, :columns]`` to ``c``; b and c are workspaces."""
    last = len(a) - 1
    for first in range(0, len(a), 6):
        # A tile that hangs over the edge repeats the last row, and drops the result.
        a0, a1, a2 = a[first], a[min(first + 1, last)], a[min(first + 2, last)]
        a3, a4, a5 = a[min(first + 3, last)], a[min(first + 4, last)], a[min(first + 5, last)]
        for column in range(0, columns, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = splat(ZERO)
            for k in range(np.uint64(depth)):
                lanes = load(b, k, column)
                s0, s1, s2 = s0 + lanes * a0[k], s1 + lanes * a1[k], s2 + lanes * a2[k]
                s3, s4, s5 = s3 + lanes * a3[k], s4 + lanes * a4[k], s5 + lanes * a5[k]
            for row, total in enumerate((s0, s1, s2, s3, s4, s5), first):
                if row <= last:
                    store(c, row, column, total + load(c, row, column) if accumulate else total)
