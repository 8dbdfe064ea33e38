"""The parts of ``kernels`` that take two samples of one cell at a time, to share their loads."""

from typing import Any

import numpy as np

from qkzoo._native.lanes import total
from qkzoo._native.simd import load, registers, spread, store
from qkzoo._native.vector import LANES
from qkzoo.kan.kernels.tables import TILE, Array, Arrays, Terms, helper


@helper
def pairs_pay(table: Array, count: int) -> bool:
    """Whether the rows are long, and the samples are enough for most to find a partner."""
    return bool(table.shape[1] > 6 * LANES and count > 2 * len(table))


@helper
def pair_up(basis: Array, count: int, waiting: Array, pairs: Array) -> int:
    """List a tile's samples in pairs that touch the same rows, and return how many there are.

    A pair loads and stores those rows once, which is what bounds a wide layer's speed. A sample
    that is left over gets the partner ``TILE``, whose basis values are zero.
    """
    found = 0
    for b in range(count):  # No branches: they could not be predicted.
        row = np.uintp(basis[len(basis) - 1, b])
        other = waiting[row]
        pairs[np.uintp(found), 0], pairs[np.uintp(found), 1] = other - 1, b
        found += other > 0
        waiting[row] = (b + 1) * (other == 0)
    for cell in range(len(waiting)):
        pairs[np.uintp(found), 0], pairs[np.uintp(found), 1] = waiting[cell] - 1, TILE
        found += waiting[cell] > 0
        waiting[cell] = 0
    return found


@helper
def _fetch(
    a: int, b: int, basis: Array, terms: Terms, start: int, left: Any, right: Any
) -> tuple[int, Any, Any]:
    """Put a pair's basis values in registers. Return its row of the table, and its two of y.

    A lone sample's row of y comes twice, so the second result must be stored before the first.
    """
    for j in range(len(terms)):
        left[j], right[j] = spread(basis, basis[j, a]), spread(basis, basis[j, b])
    row = int(basis[2 * len(terms), a])
    return row, start + np.intp(a), start + np.intp(a if b == TILE else b)


@helper
def forward_pairs(
    pairs: Array, found: int, table: Array, basis: Array, terms: Terms, start: int, y: Array
) -> None:
    left, right, silu = registers(y, terms), registers(y, terms), len(terms) - 1
    for pair in range(found):
        a, b = pairs[pair, 0], pairs[pair, 1]
        row, first, second = _fetch(a, b, basis, terms, start, left, right)
        for vector in range(y.shape[1] // LANES):
            o = vector * LANES
            one, other = load(y, (first, o)), load(y, (second, o))
            for j in range(len(terms)):
                weights = load(table, (len(table) - 1 if j == silu else row + j, o))
                one, other = one + weights * left[j], other + weights * right[j]
            store(y, (second, o), other)
            store(y, (first, o), one)


@helper
def backward_pairs(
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
    zero = spread(table, 0.0)
    for pair in range(found):
        a, b = pairs[pair, 0], pairs[pair, 1]
        row, first, second = _fetch(a, b, basis, terms, start, left, right)
        for vector in range(grad_y.shape[1] // LANES):
            o = vector * LANES
            one, other = load(grad_y, (first, o)), load(grad_y, (second, o))
            for j in range(len(terms)):
                target = len(table) - 1 if j == silu else row + j
                grad = load(grad_table, (target, o)) + one * left[j] + other * right[j]
                store(grad_table, (target, o), grad)
        if not len(grad_x):
            continue
        for j in range(len(terms)):  # The registers now take the gradients of the basis values.
            left[j], right[j] = zero, zero
        for vector in range(grad_y.shape[1] // LANES):
            o = vector * LANES
            one, other = load(grad_y, (first, o)), load(grad_y, (second, o))
            for j in range(len(terms)):
                weights = load(table, (len(table) - 1 if j == silu else row + j, o))
                left[j], right[j] = left[j] + weights * one, right[j] + weights * other
        one, other = zero, zero
        for j in range(len(terms)):
            one = one + left[j] * basis[len(terms) + j, a]
            other = other + right[j] * basis[len(terms) + j, b]
        grad_x[i, np.uintp(second)] = total(other)
        grad_x[i, np.uintp(first)] = total(one)
