"""The parts of ``kernels`` that lay out one input's table and evaluate its B-splines."""

from functools import partial
from typing import Any

import numpy as np

from qkzoo._native.jit import compiled
from qkzoo._native.lanes import exp
from qkzoo._native.simd import gather, load, load_column, registers, spread, store
from qkzoo._native.vector import LANES

Array = Any
Arrays = tuple[Array, ...]
Terms = tuple[int, ...]

TILE = 256  # Samples whose basis values are worked out at a time.

# Only kernels call these, and leaving out the wrappers for Python saves compile time.
helper = partial(compiled, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@helper
def padded_zeros(rows: int, columns: int, like: Array) -> Array:
    """Return zeros whose rows are padded to whole vectors."""
    return np.zeros((rows, -(-columns // LANES) * LANES), like.dtype)


@helper
def transposed(x: Array, first: int, last: int) -> Array:
    """Return x[:, first:last].T, padded. It is copied in strips that stay in cache."""
    columns = padded_zeros(last - first, len(x), x)
    whole = len(x) // LANES * LANES
    for start in range(0, whole, LANES):
        for i in range(last - first):
            store(columns, (i, start), load_column(x, (start, first + i)))
    for b in range(whole, len(x)):
        for i in range(last - first):
            columns[i, b] = x[b, first + i]
    return columns


@helper
def make_scratch(layer: Arrays, width: int, terms: Terms) -> Arrays:
    knots, k = layer[0], len(terms) - 2
    # k + 1 rows of zeros each side of the splines stand for those that the knots cannot define.
    # The SiLU comes last. A spare vector keeps rows of a power of two off one cache set.
    table = np.zeros((knots.shape[1] + k + 2, width + LANES), knots.dtype)
    ends = np.zeros((1, knots.shape[1] + 2 * k), knots.dtype)
    # For each sample: k + 2 values, their k + 2 slopes, and its first row of the table.
    basis = np.zeros((2 * len(terms) + 1, TILE + LANES), knots.dtype)
    return table, ends, basis


@helper
def tabulate(layer: Arrays, i: int, k: int, table: Array, ends: Array) -> None:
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


@helper
def untabulate(layer: Arrays, i: int, k: int, grad_table: Array, grads: Arrays) -> None:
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


@helper
def evaluate(
    columns: Array, i: int, start: int, count: int, ends: Array, basis: Array, terms: Terms
) -> None:
    """Run de Boor's recurrence on a tile of columns[i]."""
    k = len(terms) - 2
    zero = spread(ends, 0.0)
    one = zero + 1
    below, above = registers(ends, terms), registers(ends, terms)
    values, shares = registers(ends, terms), registers(ends, terms)
    # Three short loops, because the processor overlaps their rounds better than a long one's.
    for b in range(0, count, LANES):
        x = load(columns, (i, start + b))
        gate = (x >= -80) / (exp(zero - x) + 1)  # The sigmoid.
        store(basis, (k + 1, b), x * gate)
        store(basis, (2 * k + 3, b), gate + x * gate * (one - gate))
    for b in range(0, count, LANES):
        x, passed = load(columns, (i, start + b)), zero
        for m in range(k, ends.shape[1] - k):
            passed = passed + (x >= ends[0, np.uintp(m)])
        store(basis, (2 * k + 4, b), passed)
    for b in range(0, count, LANES):
        x, passed = load(columns, (i, start + b)), load(basis, (2 * k + 4, b))
        inside = (passed >= 1) - (passed >= ends.shape[1] - 2 * k)
        for j in range(k):
            below[j], above[j] = gather(ends, (0, j), passed), gather(ends, (0, k + j), passed)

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
            store(basis, (j, b), values[j])
            store(basis, (k + 2 + j, b), (previous - shares[j]) * k)
            previous = shares[j]


@helper
def edge_values(table: Array, row: int, o: int, factors: Any, terms: Terms) -> Any:
    """Combine a sample's rows of the table, for the outputs from o on."""
    silu = len(terms) - 1
    result = load(table, (len(table) - 1, o)) * factors[silu]
    for j in range(silu):
        result = result + load(table, (row + j, o)) * factors[j]
    return result
