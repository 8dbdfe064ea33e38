"""Applies many diagonal gates in one pass, as in an IQP embedding.

An amplitude's phase is a sum of angles, each signed by a parity of its index. That sum, for all
indices at once, is a Walsh-Hadamard transform, and so is its gradient.
"""

import math

from qkzoo._native.jit import routine
from qkzoo._native.lanes import nearest
from qkzoo._native.simd import load, spread, store
from qkzoo._native.vector import LANES, Lanes
from qkzoo.quantum.circuit import Array
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.statevector.gate_kernel import PART, ROW, Scans


@routine
def compute(plan: Scans, values: Array, index: int, phases: Array) -> None:
    """Write each amplitude's phase, in turns."""
    scan = plan.scans[index]
    for row in range(plan.rows):
        store(phases, row * LANES, 0.0)
    for number in range(scan.run, scan.origin):
        term = plan.terms[number]
        turns = load(plan.signs, term.signs * LANES) * term.turns  # in double precision
        if term.column >= 0:
            turns = turns * load(values, term.column * LANES)
        at = term.read * LANES
        store(phases, at, load(phases, at) + (turns - nearest(turns)))
    transform(phases, plan.rows, plan.rows)


@routine
def apply(plan: Scans, part: int, phases: Array, state: Array) -> None:
    for row in range(part * PART, min((part + 1) * PART, plan.rows)):
        cos, sin = tiles.wave(load(phases, row * LANES))
        _shift(state, row * ROW, cos, 0.0 - sin)


@routine
def undo(plan: Scans, part: int, phases: Array, state: Array, adjoint: Array) -> None:
    """Undo the phases on both vectors, and replace each by its gradient."""
    for row in range(part * PART, min((part + 1) * PART, plan.rows)):
        cos, sin = tiles.wave(load(phases, row * LANES))
        real, imaginary = _shift(state, row * ROW, cos, sin)
        dual_real, dual_imaginary = _shift(adjoint, row * ROW, cos, sin)
        store(phases, row * LANES, dual_real * imaginary - dual_imaginary * real)


@routine
def collect(plan: Scans, d_values: Array, index: int, phases: Array) -> None:
    scan = plan.scans[index]
    transform(phases, plan.rows, plan.rows)
    for number in range(scan.run, scan.origin):
        term = plan.terms[number]
        if term.column >= 0:
            signs, at = spread(phases, load(plan.signs, term.signs * LANES)), term.column * LANES
            slope = load(phases, term.read * LANES) * signs * (2 * math.pi * term.turns)
            store(d_values, at, load(d_values, at) + slope)


@routine
def _shift(state: Array, at: int, cos: Lanes, sin: Lanes) -> tuple[Lanes, Lanes]:
    real, imaginary = load(state, at), load(state, at + LANES)
    store(state, at, cos * real - sin * imaginary)
    store(state, at + LANES, cos * imaginary + sin * real)
    return real, imaginary


@routine
def transform(array: Array, rows: int, span: int) -> None:
    """Apply the Walsh-Hadamard transform to each stretch of ``span`` rows of lanes."""
    stride, size = LANES, rows * LANES
    while 4 * stride <= span * LANES:
        for block in range(0, size, 4 * stride):
            for at in range(block, block + stride, LANES):
                a, b, c, d = tiles.load_quad(array, at, stride)
                a, b, c, d = a + b, a - b, c + d, c - d
                tiles.store_quad(array, at, stride, (a + c, b + d, a - c, b - d))
        stride *= 4
    # An odd number of bits leaves one. A span that is less than all rows is a power of 4.
    for at in range(0, span * LANES - stride, LANES):
        a, b = load(array, at), load(array, at + stride)
        store(array, at, a + b)
        store(array, at + stride, a - b)
