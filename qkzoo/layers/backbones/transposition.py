"""Transposes matrices inside kernels, a square of ``LANES`` vectors at a time."""

from typing import Any

from qkzoo._native.jit import compiled, inlined
from qkzoo._native.lanes import interleave
from qkzoo._native.simd import load, store
from qkzoo._native.vector import LANES
from qkzoo.layers.backbones.memory import Array


@compiled
def transpose(source: Array, left: int, columns: int, target: Array, to: int) -> None:
    """Write ``source[:, left : left + columns].T`` to ``target[:columns, to:]``."""
    rows = len(source)
    whole_rows, whole_columns = rows - rows % LANES, columns - columns % LANES
    for row in range(0, whole_rows, LANES):
        for i in range(0, whole_columns, LANES):
            j = left + i
            a, b = load(source, (row, j)), load(source, (row + 1, j))
            c, d = load(source, (row + 2, j)), load(source, (row + 3, j))
            e, f = load(source, (row + 4, j)), load(source, (row + 5, j))
            g, h = load(source, (row + 6, j)), load(source, (row + 7, j))
            for k, lanes in enumerate(_riffle(_riffle(_riffle((a, b, c, d, e, f, g, h))))):
                store(target, (i + k, to + row), lanes)
    for row in range(rows):
        for i in range(whole_columns if row < whole_rows else 0, columns):
            target[i, to + row] = source[row, left + i]


@inlined
def _riffle(square: Any) -> Any:
    """Shuffle the upper half's values with the lower half's. Three of these transpose 8 x 8."""
    a, b, c, d, e, f, g, h = square
    return interleave(a, e) + interleave(b, f) + interleave(c, g) + interleave(d, h)
