"""The CPU kernels of a B-spline layer: ``bases.bspline`` fused with the sum over edges.

They take one input at a time. Its weights go into a small ``table``, with a row for each basis
function and the outputs along the SIMD lanes; a sample then touches k + 1 spline rows and the
SiLU row, whatever the grid. Threads share out the inputs.

Arguments that recur:
    x: The input, (batch, inputs).
    layer: knots, coef, scale_base, scale_spline and mask, as ``KANLayer`` holds them.
    terms: A tuple of length k + 2. Its type tells numba the degree, so loops over it unroll.
    moments: Two statistics of each edge, each (inputs, padded outputs), or no rows if unwanted.
"""

import numpy as np
from numba import prange

from qkzoo._native.jit import Kernel
from qkzoo._native.lanes import total
from qkzoo._native.simd import load, registers, spread, store
from qkzoo._native.vector import LANES
from qkzoo.kan.kernels.pairs import backward_pairs, forward_pairs, pair_up, pairs_pay
from qkzoo.kan.kernels.tables import (
    TILE,
    Array,
    Arrays,
    Terms,
    edge_values,
    evaluate,
    helper,
    make_scratch,
    padded_zeros,
    tabulate,
    transposed,
    untabulate,
)


@helper
def _merge(tile: Array, seen: int, count: int, i: int, moments: Arrays) -> None:
    """Add a tile's edges to the mean and squared deviations of the ``seen`` samples before."""
    mean, squares = moments
    zero = spread(tile, 0.0)
    for o in range(0, mean.shape[1], LANES):
        origin, sums, tile_squares = load(tile, (0, o)), load(tile, (1, o)), load(tile, (2, o))
        step = origin + sums / count - load(mean, (i, o))
        between = step * step * (seen * count / (seen + count))
        store(mean, (i, o), load(mean, (i, o)) + step * (count / (seen + count)))
        store(squares, (i, o), load(squares, (i, o)) + tile_squares - sums * sums / count + between)
        store(tile, (1, o), zero)
        store(tile, (2, o), zero)


@helper
def _forward(
    first: int, last: int, x: Array, layer: Arrays, terms: Terms, y: Array, moments: Arrays
) -> None:
    batch, width = y.shape
    columns = transposed(x, first, last)
    table, ends, basis = make_scratch(layer, width, terms)
    values = registers(y, terms)
    measure = len(moments[0]) > 0
    # Each edge's first value, and the sums of deviations from it and of their squares. Such an
    # origin avoids cancellation, and gives a constant edge a variance of exactly zero.
    tile = np.zeros((3, width), y.dtype)
    waiting, pairs = np.zeros(len(table), np.uint16), np.zeros((TILE + 1, 2), np.uint16)
    for start in range(0, batch, TILE):
        count = min(TILE, batch - start)
        for i in range(first, last):
            tabulate(layer, i, len(terms) - 2, table, ends)
            evaluate(columns, i - first, start, count, ends, basis, terms)
            if pairs_pay(table, count) and not measure:
                found = pair_up(basis, count, waiting, pairs)
                forward_pairs(pairs, found, table, basis, terms, start, y)
                continue
            for b in range(count):
                row = int(basis[2 * len(terms), b])
                for j in range(len(terms)):
                    values[j] = spread(basis, basis[j, b])
                for vector in range(width // LANES):
                    o = vector * LANES
                    edges = edge_values(table, row, o, values, terms)
                    store(y, (start + b, o), load(y, (start + b, o)) + edges)
                    if measure:
                        if b == 0:
                            store(tile, (0, o), edges)
                        deviation = edges - load(tile, (0, o))
                        store(tile, (1, o), load(tile, (1, o)) + deviation)
                        store(tile, (2, o), load(tile, (2, o)) + deviation * deviation)
            if measure:
                _merge(tile, start, count, i, moments)


@helper
def _backward(
    first: int,
    last: int,
    x: Array,
    layer: Arrays,
    terms: Terms,
    grad_y: Array,
    moments: Arrays,
    grads: Arrays,
) -> None:
    batch, width = grad_y.shape
    columns = transposed(x, first, last)
    table, ends, basis = make_scratch(layer, width, terms)
    grad_table = np.zeros(table.shape, table.dtype)
    waiting, pairs = np.zeros(len(table), np.uint16), np.zeros((TILE + 1, 2), np.uint16)
    values, slopes = registers(table, terms), registers(table, terms)
    zero = spread(table, 0.0)
    (mean, pull), grad_x = moments, grads[0]
    silu, silu_row = len(terms) - 1, len(table) - 1
    for i in range(first, last):
        tabulate(layer, i, silu - 1, table, ends)
        for start in range(0, batch, TILE):
            count = min(TILE, batch - start)
            evaluate(columns, i - first, start, count, ends, basis, terms)
            if pairs_pay(table, count) and not len(mean):
                found, tables = pair_up(basis, count, waiting, pairs), (table, grad_table)
                backward_pairs(pairs, found, tables, basis, terms, start, grad_y, i, grad_x)
                continue
            for b in range(count):
                row = int(basis[2 * len(terms), b])
                for j in range(len(terms)):
                    values[j] = spread(basis, basis[j, b])
                    slopes[j] = spread(basis, basis[len(terms) + j, b])
                along_x = zero
                for vector in range(width // LANES):
                    o = vector * LANES
                    grad = load(grad_y, (start + b, o))
                    if len(mean):
                        deviation = edge_values(table, row, o, values, terms) - load(mean, (i, o))
                        grad = grad + deviation * load(pull, (i, o))
                    if len(grad_x):
                        along_x = along_x + grad * edge_values(table, row, o, slopes, terms)
                    for j in range(len(terms)):
                        target = silu_row if j == silu else row + j
                        summed = load(grad_table, (target, o)) + grad * values[j]
                        store(grad_table, (target, o), summed)
                if len(grad_x):
                    grad_x[i, np.uintp(start + b)] = total(along_x)
        untabulate(layer, i, silu - 1, grad_table, grads)
        for row in range(len(table)):
            for o in range(0, width, LANES):
                store(grad_table, (row, o), zero)


@Kernel
def forward(
    parts: int, x: Array, layer: Arrays, bias: Array, terms: Terms, measure: bool
) -> Arrays:
    """Return the outputs, and with ``measure`` each edge's mean (padded) and standard deviation."""
    (batch, inputs), outputs = x.shape, len(bias)
    sums = padded_zeros(parts * batch, outputs, x)  # Each part adds up its own inputs' edges.
    moments = padded_zeros(inputs * measure, outputs, x), padded_zeros(inputs * measure, outputs, x)
    for part in prange(parts):
        first, last = _share(np.intp(part), parts, inputs)
        start, stop = _share(np.intp(part), parts, len(sums))
        _forward(first, last, x, layer, terms, sums[start:stop], moments)
    return _add_parts(sums, parts, bias), moments[0], _deviations(moments[1], outputs, batch)


@Kernel
def backward(
    parts: int, x: Array, layer: Arrays, terms: Terms, grad_y: Array, moments: Arrays, needs_x: bool
) -> Arrays:
    """Return the gradients of x (transposed, if needed), coef, scale_base and scale_spline.

    ``moments`` are (mean, pull): an edge's gradient is grad_y + pull * (edge - mean).
    """
    (batch, inputs), padded = x.shape, _pad(grad_y)
    grad_x = np.empty((inputs * needs_x, batch), x.dtype)
    grads = grad_x, np.empty_like(layer[1]), np.empty_like(layer[2]), np.empty_like(layer[3])
    for part in prange(parts):
        first, last = _share(np.intp(part), parts, inputs)
        _backward(first, last, x, layer, terms, padded, moments, grads)
    return grads


@helper
def _share(part: int, parts: int, inputs: int) -> tuple[int, int]:
    return part * inputs // parts, (part + 1) * inputs // parts


@helper
def _pad(array: Array) -> Array:
    if array.shape[1] % LANES == 0:
        return array
    padded = padded_zeros(len(array), array.shape[1], array)
    for b in range(len(array)):
        for o in range(array.shape[1]):
            padded[b, o] = array[b, o]
    return padded


@helper
def _add_parts(sums: Array, parts: int, bias: Array) -> Array:
    batch = len(sums) // parts
    y = np.empty((batch, len(bias)), sums.dtype)
    for b in range(batch):
        for part in range(1, parts):
            for o in range(0, sums.shape[1], LANES):
                store(sums, (b, o), load(sums, (b, o)) + load(sums, (part * batch + b, o)))
        for o in range(len(bias)):
            y[b, o] = sums[b, o] + bias[o]
    return y


@helper
def _deviations(squares: Array, outputs: int, batch: int) -> Array:
    std = np.empty((len(squares), outputs), squares.dtype)
    for i in range(len(squares)):
        for o in range(outputs):
            std[i, o] = np.sqrt(max(squares[i, o], 0) / max(batch - 1, 1))
    return std
