"""A single-threaded matrix product for kernels to call on data that is already in cache.

numba cannot keep a tile of sums in vector registers by itself, so this file adds a type of
``LANES`` floats. LLVM maps it onto whatever registers the processor has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from qkzoo.jit import compiled
from qkzoo.layers.backbones.memory import Array

LANES = 16  # columns of a tile; its six rows then take 12 of AVX2's 16 registers
ZERO, ONE = np.float32(0), np.float32(1)

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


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
            s0 = s1 = s2 = s3 = s4 = s5 = _splat(ZERO)
            for k in range(np.uint64(depth)):
                lanes = _load(b, k, column)
                s0 = _fma(_splat(a0[k]), lanes, s0)
                s1 = _fma(_splat(a1[k]), lanes, s1)
                s2 = _fma(_splat(a2[k]), lanes, s2)
                s3 = _fma(_splat(a3[k]), lanes, s3)
                s4 = _fma(_splat(a4[k]), lanes, s4)
                s5 = _fma(_splat(a5[k]), lanes, s5)
            for row, total in enumerate((s0, s1, s2, s3, s4, s5), first):
                if row <= last:
                    before = _load(c, row, column) if accumulate else _splat(ZERO)
                    _store(c, row, column, _fma(_splat(ONE), total, before))


class _LanesType(types.Type):  # type: ignore[misc]  # numba is untyped
    """numba's name for ``_VECTOR``."""


_LANES, _VECTOR = _LanesType("lanes"), ir.VectorType(ir.FloatType(), LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic
def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(matrix, types.intp, types.intp), emit


@intrinsic
def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _LANES), emit


@intrinsic
def _splat(_: Any, value: Any) -> Any:
    """Repeat a number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), emit


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _LANES(_LANES, _LANES, _LANES), emit


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at the lanes that start at (matrix, row, column), the first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    item = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, arguments[1:3])
    return builder.bitcast(item, _VECTOR.as_pointer())
