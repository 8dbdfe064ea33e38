"""A single-threaded matrix product for kernels to call on data that is already in cache.

numba cannot keep a tile of sums in vector registers by itself, so it is written in ``Vector``s.
"""

from collections.abc import Callable

import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

from qkzoo._native.jit import compiled, inlined
from qkzoo._native.simd import loader, spreader, store
from qkzoo.layers.backbones.memory import Array

TILE = 16  # columns of the narrowest tile; its six rows take 12 of AVX2's 16 registers
# AVX-512 has 32 registers of twice the size, and idles unless most of them hold a sum.
IS_WIDE = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())


@compiled
def workspace(rows: int, columns: int) -> Array:
    """Return zeros that start on a cache line, with room for ``columns`` in whole tiles.

    An odd number of tiles keeps successive rows from competing for the same place in the cache.
    """
    width = (-(-columns // TILE) | 1) * TILE
    block = np.zeros(rows * width + TILE, np.float32)
    start = -np.int64(block.ctypes.data) // block.itemsize % TILE
    return block[start : start + rows * width].reshape(rows, width)


def _tiler(width: int) -> Callable[..., int]:
    """Return a function that multiplies as many tiles of this width as fit from ``start`` on."""
    load, spread = loader(width), spreader(width)

    def tiles(a: Array, b: Array, c: Array, depth: int, start: int, end: int, add: bool) -> int:
        last, end = len(a) - 1, end - (end - start) % width
        for column in range(start, end, width):
            for first in range(0, len(a), 6):
                # A tile that hangs over the edge repeats the last row, and drops the result.
                a0, a1, a2 = a[first], a[min(first + 1, last)], a[min(first + 2, last)]
                a3, a4 = a[min(first + 3, last)], a[min(first + 4, last)]
                a5 = a[min(first + 5, last)]
                s0 = s1 = s2 = s3 = s4 = s5 = spread(c, 0.0)
                for k in range(np.uint64(depth)):
                    lanes = load(b, (k, column))
                    s0, s1, s2 = s0 + lanes * a0[k], s1 + lanes * a1[k], s2 + lanes * a2[k]
                    s3, s4, s5 = s3 + lanes * a3[k], s4 + lanes * a4[k], s5 + lanes * a5[k]
                for row, total in enumerate((s0, s1, s2, s3, s4, s5), first):
                    if row <= last:
                        store(c, (row, column), total + load(c, (row, column)) if add else total)
        return end

    return inlined(tiles)


_narrow, _double, _wide = _tiler(TILE), _tiler(2 * TILE), _tiler(4 * TILE)


@compiled
def multiply(a: Array, b: Array, c: Array, depth: int, columns: int, accumulate: bool) -> None:
    """Write or add ``a[:, :depth] @ b[:depth, :columns]`` to ``c``; b and c are workspaces."""
    done, end = 0, -(-columns // TILE) * TILE
    if IS_WIDE:
        done = _wide(a, b, c, depth, done, end, accumulate)
        done = _double(a, b, c, depth, done, end, accumulate)
    _narrow(a, b, c, depth, done, end, accumulate)
