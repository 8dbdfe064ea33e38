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

from functools import partial
from typing import Any

import numpy as np
from numba import prange

from qkzoo.jit import Kernel, compiled
from qkzoo.kan.lanes import WIDTH, column, exp, gather, load, registers, splat, store, total

Array = Any
Arrays = tuple[Array, ...]
Terms = tuple[int, ...]

_TILE = 256  # Samples whose basis values are worked out at a time.

# Only kernels call these, and leaving out the wrappers for Python saves compile time.
_helper = partial(compiled, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@_helper
def _zeros(rows: int, columns: int, like: Array) -> Array:
    """Return zeros whose rows are padded to whole vectors."""
    return np.zeros((rows, -(-columns // WIDTH) * WIDTH), like.dtype)


@_helper
def _transpose(x: Array, first: int, last: int) -> Array:
    """Return x[:, first:last].T, padded. It is copied in strips that stay in cache."""
    columns = _zeros(last - first, len(x), x)
    whole = len(x) // WIDTH * WIDTH
    for start in range(0, whole, WIDTH):
        for i in range(last - first):
            store(columns, i, start, column(x, start, first + i))
    for b in range(whole, len(x)):
        for i in range(last - first):
            columns[i, b] = x[b, first + i]
    return columns


@_helper
def _scratch(layer: Arrays, width: int, terms: Terms) -> Arrays:
    knots, k = layer[0], len(terms) - 2
    # k + 1 rows of zeros each side of the splines stand for those that the knots cannot define.
    # The SiLU comes last. A spare vector keeps rows of a power of two off one cache set.
    table = np.zeros((knots.shape[1] + k + 2, width + WIDTH), knots.dtype)
    ends = np.zeros((1, knots.shape[1] + 2 * k), knots.dtype)
    # For each sample: k + 2 values, their k + 2 slopes, and its first row of the table.
    basis = np.zeros((2 * len(terms) + 1, _TILE + WIDTH), knots.dtype)
    return table, ends, basis


@_helper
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


@_helper
def _evaluate(
    columns: Array, i: int, start: int, count: int, ends: Array, basis: Array, terms: Terms
) -> None:
    """Run de Boor's recurrence on a tile of columns[i]."""
    k = len(terms) - 2
    zero = splat(ends.dtype.type(0))
    one = zero + 1
    below, above = registers(ends, terms), registers(ends, terms)
    values, shares = registers(ends, terms), registers(ends, terms)
    # Three short loops, because the processor overlaps their rounds better than a long one's.
    for b in range(0, count, WIDTH):
        x = load(columns, i, start + b)
        gate = (x >= -80) / (exp(zero - x) + 1)  # The sigmoid.
        store(basis, k + 1, b, x * gate)
        store(basis, 2 * k + 3, b, gate + x * gate * (one - gate))
    for b in range(0, count, WIDTH):
        x, passed = load(columns, i, start + b), zero
        for m in range(k, ends.shape[1] - k):
            passed = passed + (x >= ends[0, np.uintp(m)])
        store(basis, 2 * k + 4, b, passed)
    for b in range(0, count, WIDTH):
        x, passed = load(columns, i, start + b), load(basis, 2 * k + 4, b)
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


@_helper
def _edges(table: Array, row: int, o: int, factors: Any, terms: Terms) -> Any:
    """Combine a sample's rows of the table, for the outputs from o on."""
    silu = len(terms) - 1
    result = load(table, len(table) - 1, o) * factors[silu]
    for j in range(silu):
        result = result + load(table, row + j, o) * factors[j]
    return result


@_helper
def _pairs_pay(table: Array, count: int) -> bool:
    """Whether the rows are long, and the samples are enough for most to find a partner."""
    return bool(table.shape[1] > 6 * WIDTH and count > 2 * len(table))


@_helper
def _pair_up(basis: Array, count: int, waiting: Array, pairs: Array) -> int:
    """List a tile's samples in pairs that touch the same rows, and return how many there are.

    A pair loads and stores those rows once, which is what bounds a wide layer's speed. A sample
    that is left over gets the partner ``_TILE``, whose basis values are zero.
    """
    found = 0
    for b in range(count):  # No branches: they could not be predicted.
        row = np.uintp(basis[len(basis) - 1, b])
        other = waiting[row]
        pairs[np.uintp(found), 0], pairs[np.uintp(found), 1] = other - 1, b
        found += other > 0
        waiting[row] = (b + 1) * (other == 0)
    for cell in range(len(waiting)):
        pairs[np.uintp(found), 0], pairs[np.uintp(found), 1] = waiting[cell] - 1, _TILE
        found += waiting[cell] > 0
        waiting[cell] = 0
    return found


@_helper
def _fetch(
    a: int, b: int, basis: Array, terms: Terms, start: int, left: Any, right: Any
) -> tuple[int, Any, Any]:
    """Put a pair's basis values in registers. Return its row of the table, and its two of y.

    A lone sample's row of y comes twice, so the second result must be stored before the first.
    """
    for j in range(len(terms)):
        left[j], right[j] = splat(basis[j, a]), splat(basis[j, b])
    row = int(basis[2 * len(terms), a])
    return row, start + np.intp(a), start + np.intp(a if b == _TILE else b)


@_helper
def _forward_pairs(
    pairs: Array, found: int, table: Array, basis: Array, terms: Terms, start: int, y: Array
) -> None:
    left, right, silu = registers(y, terms), registers(y, terms), len(terms) - 1
    for pair in range(found):
        a, b = pairs[pair, 0], pairs[pair, 1]
        row, first, second = _fetch(a, b, basis, terms, start, left, right)
        for vector in range(y.shape[1] // WIDTH):
            o = vector * WIDTH
            one, other = load(y, first, o), load(y, second, o)
            for j in range(len(terms)):
                weights = load(table, len(table) - 1 if j == silu else row + j, o)
                one, other = one + weights * left[j], other + weights * right[j]
            store(y, second, o, other)
            store(y, first, o, one)


@_helper
def _backward_pairs(
    pairs: Array,
    found: int,
    tables: Arrays,
    basis: Array,
    terms: Terms,
    start: int,
    grad_y: Array,
    i: int,
    grad_x: Array,
) -> None:
    table, grad_table = tables
    left, right, silu = registers(table, terms), registers(table, terms), len(terms) - 1
    zero = splat(table.dtype.type(0))
    for pair in range(found):
        a, b = pairs[pair, 0], pairs[pair, 1]
        row, first, second = _fetch(a, b, basis, terms, start, left, right)
        for vector in range(grad_y.shape[1] // WIDTH):
            o = vector * WIDTH
            one, other = load(grad_y, first, o), load(grad_y, second, o)
            for j in range(len(terms)):
                target = len(table) - 1 if j == silu else row + j
                grad = load(grad_table, target, o) + one * left[j] + other * right[j]
                store(grad_table, target, o, grad)
        if not len(grad_x):
            continue
        for j in range(len(terms)):  # The registers now take the gradients of the basis values.
            left[j], right[j] = zero, zero
        for vector in range(grad_y.shape[1] // WIDTH):
            o = vector * WIDTH
            one, other = load(grad_y, first, o), load(grad_y, second, o)
            for j in range(len(terms)):
                weights = load(table, len(table) - 1 if j == silu else row + j, o)
                left[j], right[j] = left[j] + weights * one, right[j] + weights * other
        one, other = zero, zero
        for j in range(len(terms)):
            one = one + left[j] * basis[len(terms) + j, a]
            other = other + right[j] * basis[len(terms) + j, b]
        grad_x[i, np.uintp(second)] = total(other)
        grad_x[i, np.uintp(first)] = total(one)


@_helper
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


@_helper
def _forward(
    first: int, last: int, x: Array, layer: Arrays, terms: Terms, y: Array, moments: Arrays
) -> None:
    batch, width = y.shape
    columns = _transpose(x, first, last)
    table, ends, basis = _scratch(layer, width, terms)
    values = registers(y, terms)
    measure = len(moments[0]) > 0
    # Each edge's first value, and the sums of deviations from it and of their squares. Such an
    # origin avoids cancellation, and gives a constant edge a variance of exactly zero.
    tile = np.zeros((3, width), y.dtype)
    waiting, pairs = np.zeros(len(table), np.uint16), np.zeros((_TILE + 1, 2), np.uint16)
    for start in range(0, batch, _TILE):
        count = min(_TILE, batch - start)
        for i in range(first, last):
            _tabulate(layer, i, len(terms) - 2, table, ends)
            _evaluate(columns, i - first, start, count, ends, basis, terms)
            if _pairs_pay(table, count) and not measure:
                found = _pair_up(basis, count, waiting, pairs)
                _forward_pairs(pairs, found, table, basis, terms, start, y)
                continue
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


@_helper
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


@_helper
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
    columns = _transpose(x, first, last)
    table, ends, basis = _scratch(layer, width, terms)
    grad_table = np.zeros(table.shape, table.dtype)
    waiting, pairs = np.zeros(len(table), np.uint16), np.zeros((_TILE + 1, 2), np.uint16)
    values, slopes = registers(table, terms), registers(table, terms)
    zero = splat(table.dtype.type(0))
    (mean, pull), grad_x = moments, grads[0]
    silu, silu_row = len(terms) - 1, len(table) - 1
    for i in range(first, last):
        _tabulate(layer, i, silu - 1, table, ends)
        for start in range(0, batch, _TILE):
            count = min(_TILE, batch - start)
            _evaluate(columns, i - first, start, count, ends, basis, terms)
            if _pairs_pay(table, count) and not len(mean):
                found, tables = _pair_up(basis, count, waiting, pairs), (table, grad_table)
                _backward_pairs(pairs, found, tables, basis, terms, start, grad_y, i, grad_x)
                continue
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
def forward(
    parts: int, x: Array, layer: Arrays, bias: Array, terms: Terms, measure: bool
) -> Arrays:
    """Return the outputs, and with ``measure`` each edge's mean (padded) and standard deviation."""
    (batch, inputs), outputs = x.shape, len(bias)
    sums = _zeros(parts * batch, outputs, x)  # Each part adds up its own inputs' edges.
    moments = _zeros(inputs * measure, outputs, x), _zeros(inputs * measure, outputs, x)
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


@_helper
def _share(part: int, parts: int, inputs: int) -> tuple[int, int]:
    return part * inputs // parts, (part + 1) * inputs // parts


@_helper
def _pad(array: Array) -> Array:
    if array.shape[1] % WIDTH == 0:
        return array
    padded = _zeros(len(array), array.shape[1], array)
    for b in range(len(array)):
        for o in range(array.shape[1]):
            padded[b, o] = array[b, o]
    return padded


@_helper
def _add_parts(sums: Array, parts: int, bias: Array) -> Array:
    batch = len(sums) // parts
    y = np.empty((batch, len(bias)), sums.dtype)
    for b in range(batch):
        for part in range(1, parts):
            for o in range(0, sums.shape[1], WIDTH):
                store(sums, b, o, load(sums, b, o) + load(sums, part * batch + b, o))
        for o in range(len(bias)):
            y[b, o] = sums[b, o] + bias[o]
    return y


@_helper
def _deviations(squares: Array, outputs: int, batch: int) -> Array:
    std = np.empty((len(squares), outputs), squares.dtype)
    for i in range(len(squares)):
        for o in range(outputs):
            std[i, o] = np.sqrt(max(squares[i, o], 0) / max(batch - 1, 1))
    return std
