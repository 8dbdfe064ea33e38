"""Applies and undoes one gate on a state vector.

A state is rows of eight real parts followed by eight imaginary parts: one cache line in float32.
"""

from typing import NamedTuple

import numpy as np

from qkzoo._native.bits import lowest_bit
from qkzoo._native.jit import routine
from qkzoo._native.lanes import swap
from qkzoo._native.simd import load, spread, store
from qkzoo._native.vector import LANES, Lanes
from qkzoo.quantum.circuit import Array, X, Y, Z
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.tiles import MATRIX, QUAD, Quad, record

ROW = 2 * LANES
PART = 2048  # rows that one thread takes at a time; few enough to stay in cache and sum in float32
TAG = 32  # from this bit up, a row's number may carry that of its part, or its outcome
PHASES = 4  # the axis of a scan that does many diagonal gates; ``run`` to ``origin`` are its terms

# A scan's basis has ``inner`` vectors that stay within a part, and then those that do not.
SCAN = record("run axis origin basis inner dimensions flip lane_flip varies")
TERM = np.dtype([("column", "i8"), ("turns", "f8"), ("read", "i8"), ("signs", "i8")])
FAMILY = record("flip lane_flip imaginary span first last")  # of words that flip the same wires
WORD = record("column read signs")
MARGINAL = record("column lanes basis stretch")


class Scans(NamedTuple):
    stages: Array  # the first scan of each, and the end of the last
    scans: Array
    bases: Array
    signs: Array  # (2 * LANES + scans, LANES)
    terms: Array
    families: Array
    words: Array
    marginals: Array
    rows: int
    amplitudes: int  # of the prepared state


@routine
def apply(plan: Scans, products: Array, index: int, part: int, state: Array) -> None:
    scan = plan.scans[index]
    axis, basis, flip, lanes = scan.axis, scan.basis, scan.flip, scan.lane_flip
    gate = _gate(plan, products, index, 1.0)
    row, count = _walk(plan, index, part)
    for visited in range(1, count + 1):
        pair = _rotate(axis, gate, load_pair(state, row, flip, lanes))
        _store_pair(state, row, flip, lanes, pair)
        row ^= plan.bases[basis + lowest_bit(visited)]  # a Gray code


@routine
def undo(
    plan: Scans, products: Array, index: int, part: int, state: Array, adjoint: Array, out: Array
) -> None:
    """Undo a gate on both vectors, and sum Im <adjoint| P |state> for P = X, Y, Z."""
    scan = plan.scans[index]
    axis, basis, flip, lanes = scan.axis, scan.basis, scan.flip, scan.lane_flip
    varies = scan.varies
    gate = _gate(plan, products, index, -1.0)
    row, count = _walk(plan, index, part)
    zero = x = y = z = spread(state, 0.0)
    for visited in range(1, count + 1):
        pair, dual = load_pair(state, row, flip, lanes), load_pair(adjoint, row, flip, lanes)
        (ar, ai, br, bi), (pr, pi, qr, qi) = pair, dual
        if varies:
            if axis == 0 or axis == X:
                x = x + (pr * bi - pi * br + qr * ai - qi * ar)
            if axis == 0 or axis == Y:
                y = y + (qr * ar + qi * ai - pr * br - pi * bi)
            if axis == 0 or axis == Z:
                z = z + (pr * ai - pi * ar - qr * bi + qi * br)
        _store_pair(state, row, flip, lanes, _rotate(axis, gate, pair))
        _store_pair(adjoint, row, flip, lanes, _rotate(axis, gate, dual))
        row ^= plan.bases[basis + lowest_bit(visited)]
    tiles.store_quad(out, part * QUAD, LANES, (zero, x, y, z))


@routine
def collect(plan: Scans, products: Array, d_products: Array, index: int, slopes: Array) -> None:
    """Turn a scan's slopes into the gradient of its quaternion: (0, slopes) times itself."""
    scan = plan.scans[index]
    signs = _signs(plan, index, slopes)
    share = spread(slopes, 1.0 if scan.flip else 0.5)  # within one row, a pair is met twice
    total = tiles.load_quad(slopes, 0, LANES)
    for part in range(1, count_parts(plan)):
        other = tiles.load_quad(slopes, part * QUAD, LANES)
        total = tiles.add_scaled(total, other, spread(slopes, 1.0))
    a, b, c = total[X] * signs * signs, total[Y] * signs, total[Z] * signs
    place = scan.run * MATRIX
    w, x, y, z = tiles.load_quad(products, place, LANES)
    real = 0.0 - (a * x + b * y + c * z)
    gradient = real, w * a + b * z - c * y, w * b + c * x - a * z, w * c + a * y - b * x
    before = tiles.load_quad(d_products, place, LANES)
    tiles.store_quad(d_products, place, LANES, tiles.add_scaled(before, gradient, share))


@routine
def count_parts(plan: Scans) -> int:
    return max(1, plan.rows // PART)


@routine
def _walk(plan: Scans, index: int, part: int) -> tuple[int, int]:
    """Return a scan's first row in a part, and its number of rows there."""
    scan = plan.scans[index]
    row = scan.origin ^ part << TAG
    for vector in range(scan.dimensions - 1, scan.inner - 1, -1):
        row = min(row, row ^ plan.bases[scan.basis + vector])
    return row, 0 if row >> TAG else 1 << scan.inner


@routine
def _signs(plan: Scans, index: int, like: Array) -> Lanes:
    return spread(like, load(plan.signs, (2 * LANES + index) * LANES))


@routine
def _gate(plan: Scans, products: Array, index: int, direction: float) -> Quad:
    """Return each lane's quaternion: the gate, the gate with 0 and 1 exchanged, or nothing."""
    w, x, y, z = tiles.load_quad(products, plan.scans[index].run * MATRIX, LANES)
    signs = _signs(plan, index, products)
    active, signs = signs * signs, signs * direction
    return w * active + (1.0 - active), x * active * direction, y * signs, z * signs


@routine
def _rotate(axis: int, gate: Quad, pair: Quad) -> Quad:
    """Multiply amplitudes (a, b) by w - i (x X + y Y + z Z)."""
    (w, x, y, z), (ar, ai, br, bi) = gate, pair
    result = w * ar, w * ai, w * br, w * bi
    if axis == 0 or axis == X:
        result = tiles.add_scaled(result, (bi, 0.0 - br, ai, 0.0 - ar), x)
    if axis == 0 or axis == Y:
        result = tiles.add_scaled(result, (0.0 - br, 0.0 - bi, ar, ai), y)
    if axis == 0 or axis == Z:
        result = tiles.add_scaled(result, (ai, 0.0 - ar, 0.0 - bi, br), z)
    return result


@routine
def load_pair(state: Array, row: int, flip: int, lanes: int) -> Quad:
    br, bi = load(state, (row ^ flip) * ROW), load(state, (row ^ flip) * ROW + LANES)
    if lanes:
        br, bi = swap(br, lanes), swap(bi, lanes)
    return load(state, row * ROW), load(state, row * ROW + LANES), br, bi


@routine
def _store_pair(state: Array, row: int, flip: int, lanes: int, pair: Quad) -> None:
    ar, ai, br, bi = pair
    if lanes:
        br, bi = swap(br, lanes), swap(bi, lanes)
    store(state, row * ROW, ar)
    store(state, row * ROW + LANES, ai)
    store(state, (row ^ flip) * ROW, br)
    store(state, (row ^ flip) * ROW + LANES, bi)
