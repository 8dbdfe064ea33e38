"""The CPU kernels of a B-spline layer: ``bases.bspline`` fused with the sum over edges.

They take one input at a time. Its weights go into a small ``table``, with a row for each basis
function and the outputs along the SIMD lanes; a sample then touches k + 1 spline rows and the
SiLU row, whatever the grid. Threads share out the inputs.

Arguments that recur:
    samples: x and sigmoid(x), each (inputs, batch padded to whole vectors).
    layer: knots, coef, scale_base, scale_spline and mask, as ``KANLayer`` holds them.
    terms: A tuple of length k + 2. Its type tells numba the degree, so loops over it unroll.
    moments: Two statistics of each edge, each (inputs, padded outputs), or no rows if unwanted.
"""

from typing import Any

import numpy as np
from numba import prange

from qkzoo.jit import Kernel, compiled
from qkzoo.kan.lanes import WIDTH, gather, load, registers, splat, store, total

Array = Any
Arrays = tuple[Array, ...]
Terms = tuple[int, ...]

_TILE = 256  # Samples whose basis values are worked out at a time.


@compiled
def _scratch(layer: Arrays, width: int, terms: Terms) -> Arrays:
    knots, k = layer[0], len(terms) - 2
    # k + 1 rows of zeros each side of the splines stand for those that the knots cannot define.
    # The SiLU comes last. A spare vector keeps rows of a power of two off one cache set.
    table = np.zeros((knots.shape[1] + k + 2, width + WIDTH), knots.dtype)
    ends = np.zeros((1, knots.shape[1] + 2 * k), knots.dtype)
    # For each sample: k + 2 values, their k + 2 slopes, and its first row of the table.
    basis = np.zeros((2 * len(terms) + 1, _TILE + WIDTH), knots.dtype)
    return table, ends, basis


@compiled
def _tabulate(layer: Arrays, i: int, k: int, table: Array, ends: Array) -> None:
    """Fill in input i's scaled weights, and its knots with each end repeated k times."""
    knots, coef, scale_base, scale_spline, mask = layer
    for m in range(ends.shape[1]):
        ends[0, m] = knots[i, min(max(m - k, 0), knots.shape[1] - 1)]
    silu = np.uintp(len(table) - 1)  # Unsigned indices spare numba's check for negative ones.
    for o in range(coef.shape[2]):
        table[silu, o] = scale_base[i, o] * mask[i, o]
    for n in range(coef.shape[1]):
        for o in range(coef.shape[2]):
            table[k + 1 + n, o] = coef[i, n, o] * scale_spline[i, o] * mask[i, o]


@compiled
def _evaluate(
    samples: Arrays, i: int, start: int, count: int, ends: Array, basis: Array, terms: Terms
) -> None:
    """Run de Boor's recurrence on a tile of input i's samples."""
    k = len(terms) - 2
    zero = splat(ends.dtype.type(0))
    one = zero + 1
    below, above = registers(ends, terms), registers(ends, terms)
    values, shares = registers(ends, terms), registers(ends, terms)
    for b in range(0, count, WIDTH):
        x, gate = load(samples[0], i, start + b), load(samples[1], i, start + b)
        passed = zero
        for m in range(k, ends.shape[1] - k):
            passed = passed + (x >= ends[0, m])
        inside = (passed >= 1) - (passed >= ends.shape[1] - 2 * k)
        for j in range(k):
            below[j], above[j] = gather(ends, 0, j, passed), gather(ends, 0, k + j, passed)

        values[0] = inside
        for degree in range(1, k + 1):
            rising = zero
            for j in range(k):
                if j < degree:
                    low, high = below[k - degree + j], above[j]
                    shares[j] = values[j] / (high - low + (one - inside))
                    values[j] = rising + (high - x) * shares[j]
                    rising = (x - low) * shares[j]
            values[degree] = rising

        shares[k], previous = zero, zero
        for j in range(k + 1):
            store(basis, j, b, values[j])
            store(basis, k + 2 + j, b, (previous - shares[j]) * k)
            previous = shares[j]
        store(basis, k + 1, b, x * gate)
        store(basis, 2 * k + 3, b, gate + x * gate * (one - gate))
        store(basis, 2 * k + 4, b, passed)


@compiled
def _edges(table: Array, row: int, o: int, factors: Any, terms: Terms) -> Any:
    """Combine a sample's rows of the table, for the outputs from o on."""
    silu = len(terms) - 1
    result = load(table, len(table) - 1, o) * factors[silu]
    for j in range(silu):
        result = result + load(table, row + j, o) * factors[j]
    return result


@compiled
def _merge(tile: Array, seen: int, count: int, i: int, moments: Arrays) -> None:
    """Add a tile's edges to the mean and squared deviations of the ``seen`` samples before."""
    mean, squares = moments
    zero = splat(tile.dtype.type(0))
    for o in range(0, mean.shape[1], WIDTH):
        origin, sums, tile_squares = load(tile, 0, o), load(tile, 1, o), load(tile, 2, o)
        step = origin + sums / count - load(mean, i, o)
        between = step * step * (seen * count / (seen + count))
        store(mean, i, o, load(mean, i, o) + step * (count / (seen + count)))
        store(squares, i, o, load(squares, i, o) + tile_squares - sums * sums / count + between)
        store(tile, 1, o, zero)
        store(tile, 2, o, zero)


@compiled
def _forward(
    first: int, last: int, samples: Arrays, layer: Arrays, terms: Terms, y: Array, moments: Arrays
) -> None:
    batch, width = y.shape
    table, ends, basis = _scratch(layer, width, terms)
    values = registers(y, terms)
    measure = len(moments[0]) > 0
    # Each edge's first value, and the sums of deviations from it and of their squares. Such an
    # origin avoids cancellation, and gives a constant edge a variance of exactly zero.
    tile = np.zeros((3, width), y.dtype)
    for start in range(0, batch, _TILE):
        count = min(_TILE, batch - start)
        for i in range(first, last):
            _tabulate(layer, i, len(terms) - 2, table, ends)
            _evaluate(samples, i, start, count, ends, basis, terms)
            for b in range(count):
                row = int(basis[2 * len(terms), b])
                for j in range(len(terms)):
                    values[j] = splat(basis[j, b])
                for vector in range(width // WIDTH):
                    o = vector * WIDTH
                    edges = _edges(table, row, o, values, terms)
                    store(y, start + b, o, load(y, start + b, o) + edges)
                    if measure:
                        if b == 0:
                            store(tile, 0, o, edges)
                        deviation = edges - load(tile, 0, o)
                        store(tile, 1, o, load(tile, 1, o) + deviation)
                        store(tile, 2, o, load(tile, 2, o) + deviation * deviation)
            if measure:
                _merge(tile, start, count, i, moments)


@compiled
def _untabulate(layer: Arrays, i: int, k: int, grad_table: Array, grads: Arrays) -> None:
    """Turn the gradient of input i's table into those of its parameters."""
    _, coef, _, scale_spline, mask = layer
    _, grad_coef, grad_base, grad_spline = grads
    silu = np.uintp(len(grad_table) - 1)
    for o in range(coef.shape[2]):
        grad_base[i, o] = grad_table[silu, o] * mask[i, o]
        grad_spline[i, o] = 0
    for n in range(coef.shape[1]):
        for o in range(coef.shape[2]):
            grad = grad_table[k + 1 + n, o] * mask[i, o]
            grad_coef[i, n, o] = grad * scale_spline[i, o]
            grad_spline[i, o] += grad * coef[i, n, o]


@compiled
def _backward(
    first: int,
    last: int,
    samples: Arrays,
    layer: Arrays,
    terms: Terms,
    grad_y: Array,
    moments: Arrays,
    grads: Arrays,
) -> None:
    batch, width = grad_y.shape
    table, ends, basis = _scratch(layer, width, terms)
    grad_table = np.zeros(table.shape, table.dtype)
    values, slopes = registers(table, terms), registers(table, terms)
    zero = splat(table.dtype.type(0))
    (mean, pull), grad_x = moments, grads[0]
    silu, silu_row = len(terms) - 1, len(table) - 1
    for i in range(first, last):
        _tabulate(layer, i, silu - 1, table, ends)
        for start in range(0, batch, _TILE):
            count = min(_TILE, batch - start)
            _evaluate(samples, i, start, count, ends, basis, terms)
            for b in range(count):
                row = int(basis[2 * len(terms), b])
                for j in range(len(terms)):
                    values[j], slopes[j] = splat(basis[j, b]), splat(basis[len(terms) + j, b])
                along_x = zero
                for vector in range(width // WIDTH):
                    o = vector * WIDTH
                    grad = load(grad_y, start + b, o)
                    if len(mean):
                        deviation = _edges(table, row, o, values, terms) - load(mean, i, o)
                        grad = grad + deviation * load(pull, i, o)
                    if len(grad_x):
                        along_x = along_x + grad * _edges(table, row, o, slopes, terms)
                    for j in range(len(terms)):
                        target = silu_row if j == silu else row + j
                        store(grad_table, target, o, load(grad_table, target, o) + grad * values[j])
                if len(grad_x):
                    grad_x[i, np.uintp(start + b)] = total(along_x)
        _untabulate(layer, i, silu - 1, grad_table, grads)
        for row in range(len(table)):
            for o in range(0, width, WIDTH):
                store(grad_table, row, o, zero)


@Kernel
def forward(samples: Arrays, layer: Arrays, terms: Terms, sums: Array, moments: Arrays) -> None:
    """Add the edges into ``sums``, (parts, batch, padded outputs), each part with its own inputs.

    ``moments`` start at zero, and receive each edge's mean and sum of squared deviations.
    """
    inputs, parts = len(samples[0]), len(sums)
    for part in prange(parts):
        first, last = np.intp(part) * inputs // parts, np.intp(part + 1) * inputs // parts
        _forward(first, last, samples, layer, terms, sums[part], moments)


@Kernel
def backward(
    parts: int,
    samples: Arrays,
    layer: Arrays,
    terms: Terms,
    grad_y: Array,
    moments: Arrays,
    grads: Arrays,
) -> None:
    """Fill ``grads``: of x (inputs or no rows, batch), coef, scale_base and scale_spline.

    ``moments`` are (mean, pull): an edge's gradient is grad_y + pull * (edge - mean).
    """
    inputs = len(samples[0])
    for part in prange(parts):
        first, last = np.intp(part) * inputs // parts, np.intp(part + 1) * inputs // parts
        _backward(first, last, samples, layer, terms, grad_y, moments, grads)


@compiled
def gather_parts(sums: Array, bias: Array, y: Array) -> None:
    """Add the bias and the parts of ``forward`` into y, (batch, outputs)."""
    for part in range(1, len(sums)):
        for b in range(len(y)):
            for o in range(0, sums.shape[2], WIDTH):
                store(sums[0], b, o, load(sums[0], b, o) + load(sums[part], b, o))
    for b in range(len(y)):
        for o in range(y.shape[1]):
            y[b, o] = sums[0, b, o] + bias[o]


@compiled
def transpose(x: Array, columns: Array) -> None:
    """Copy x, (batch, inputs), into the left of ``columns``, in strips that stay in cache."""
    for start in range(0, len(x), WIDTH):
        for i in range(x.shape[1]):
            for b in range(start, min(start + WIDTH, len(x))):
                columns[i, np.uintp(b)] = x[np.uintp(b), i]
