"""The state-vector kernel, with adjoint gradients: going backward, each gate is undone.

A state is rows of eight real parts followed by eight imaginary parts: one cache line in float32.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from qkzoo.jit import Kernel, compiled
from qkzoo.quantum.circuit import Array, X, Y, Z
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.simd import (
    LANES,
    Lanes,
    fragment,
    load,
    lowest_bit,
    parity,
    routine,
    spread,
    stage,
    store,
    swap,
)
from qkzoo.quantum.engines.tiles import MATRIX, QUAD, Batch, Factors, Quad, Scratch

ROW = 2 * LANES
_PART = 1024  # rows that one thread takes at a time; few enough to sum in float32

_FIELDS = ["run", "axis", "origin", "basis", "dimensions", "flip", "lane_flip", "varies"]
SWEEP = np.dtype([(name, "i8") for name in _FIELDS])
WORD = np.dtype([(name, "i8") for name in ["flip", "lane_flip", "read", "imaginary", "signs"]])


class Sweeps(NamedTuple):
    sweeps: Array
    bases: Array
    signs: Array  # (sweeps + 2 words, LANES); a word has a pattern for even rows and one for odd
    words: Array
    outcomes: Array  # (marginals, index bits + 1)
    sizes: Array  # of the marginals
    rows: int
    amplitudes: int  # of the prepared state


@Kernel
def _evolve(plan: Sweeps, products: Array, state: Array) -> None:
    for index in range(len(plan.sweeps)):
        for part in prange(_parts(plan, index)):
            _apply(plan, products, index, np.int64(part), state)


@Kernel
def _unwind(plan: Sweeps, products: Array, d_products: Array, state: Array, adjoint: Array) -> None:
    slopes = np.empty((plan.rows // _PART + 1) * QUAD, state.dtype)
    for index in range(len(plan.sweeps) - 1, -1, -1):
        for part in prange(_parts(plan, index)):
            _undo(plan, products, index, np.int64(part), state, adjoint, slopes)
        _collect(plan, products, d_products, index, slopes)


_evolve_alone, _unwind_alone = _evolve.serial, _unwind.serial


@compiled
def simulate(
    worker: int, plan: Sweeps, factors: Factors, batch: Batch, states: Array, kept: Array
) -> None:
    """Run one worker's tiles. ``kept`` holds each tile's final state, unless it is empty."""
    scratch = tiles.begin_work(factors, batch)
    state, adjoint = states[2 * worker], states[2 * worker + 1]
    samples = LANES if batch.step else 1
    for first in range(worker * samples, len(batch.outputs), batch.workers * samples):
        if _begin(plan, factors, batch, scratch, first, state, kept):
            _evolve_alone(plan, scratch.products, state)
        _measure(plan, batch, scratch, first, state, adjoint, kept)
        if batch.backward:
            _unwind_alone(plan, scratch.products, scratch.d_products, state, adjoint)
            _finish(plan, factors, batch, scratch, first, adjoint, worker)


@Kernel
def share_tiles(plan: Sweeps, factors: Factors, batch: Batch, states: Array, kept: Array) -> None:
    for worker in prange(batch.workers):
        simulate(np.int64(worker), plan, factors, batch, states, kept)


def share_gates(plan: Sweeps, factors: Factors, batch: Batch, states: Array, kept: Array) -> None:
    """Run a few large, wide tiles one after the other, with all threads on each gate."""
    scratch = tiles.begin_work(factors, batch)
    state, adjoint = states
    for first in range(len(batch.outputs)):
        if _begin(plan, factors, batch, scratch, first, state, kept):
            _evolve(plan, scratch.products, state)
        _measure(plan, batch, scratch, first, state, adjoint, kept)
        if batch.backward:
            _unwind(plan, scratch.products, scratch.d_products, state, adjoint)
            _finish(plan, factors, batch, scratch, first, adjoint, 0)


@stage
def _begin(
    plan: Sweeps,
    factors: Factors,
    batch: Batch,
    scratch: Scratch,
    first: int,
    state: Array,
    kept: Array,
) -> bool:
    """Set the state to the start and return True, or to the kept final state."""
    tiles.begin_tile(factors, batch, scratch, first)
    if len(kept) and batch.backward:
        _copy(kept[first // LANES if batch.step else first], state)
        return False
    _clear(state)
    for lane in range(tiles.lanes_in_use(batch, first) if batch.step else 1):
        state[lane] = 1
        for entry in range(batch.start.shape[1]):  # real parts, then any imaginary parts
            state[_place(plan, batch, entry) + lane] = batch.start[first + lane, entry]
    return True


@stage
def _measure(
    plan: Sweeps,
    batch: Batch,
    scratch: Scratch,
    first: int,
    state: Array,
    adjoint: Array,
    kept: Array,
) -> None:
    """Write the outputs. Going backward, set ``adjoint`` to the gradient of the loss instead."""
    if batch.backward:
        _clear(adjoint)
    elif len(kept):
        _copy(state, kept[first // LANES if batch.step else first])
    measure_words(plan, batch, first, state, adjoint, scratch.trail)
    measure_marginals(plan, batch, first, state, adjoint)


@stage
def _finish(
    plan: Sweeps,
    factors: Factors,
    batch: Batch,
    scratch: Scratch,
    first: int,
    adjoint: Array,
    worker: int,
) -> None:
    for lane in range(tiles.lanes_in_use(batch, first) if batch.step else 1):
        for entry in range(batch.start.shape[1]):
            batch.d_start[first + lane, entry] = adjoint[_place(plan, batch, entry) + lane]
    tiles.finish_tile(factors, batch, scratch, first)
    if first + batch.workers * (LANES if batch.step else 1) >= len(batch.outputs):
        tiles.finish_work(factors, batch, scratch, worker)


@routine
def _apply(plan: Sweeps, products: Array, index: int, part: int, state: Array) -> None:
    sweep = plan.sweeps[index]
    axis, basis, flip, lanes = sweep.axis, sweep.basis, sweep.flip, sweep.lane_flip
    gate = _gate(plan, products, index, 1.0)
    row, count = _walk(plan, index, part)
    for visited in range(1, count + 1):
        pair = _rotate(axis, gate, _load_pair(state, row, flip, lanes))
        _store_pair(state, row, flip, lanes, pair)
        row ^= plan.bases[basis + lowest_bit(visited)]  # a Gray code


@routine
def _undo(
    plan: Sweeps, products: Array, index: int, part: int, state: Array, adjoint: Array, out: Array
) -> None:
    """Undo a gate on both vectors, and sum Im <adjoint| P |state> for P = X, Y, Z."""
    sweep = plan.sweeps[index]
    axis, basis, flip, lanes = sweep.axis, sweep.basis, sweep.flip, sweep.lane_flip
    varies = sweep.varies
    gate = _gate(plan, products, index, -1.0)
    row, count = _walk(plan, index, part)
    zero = x = y = z = spread(state, 0.0)
    for visited in range(1, count + 1):
        pair, dual = _load_pair(state, row, flip, lanes), _load_pair(adjoint, row, flip, lanes)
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
def _collect(plan: Sweeps, products: Array, d_products: Array, index: int, slopes: Array) -> None:
    """Turn a sweep's slopes into the gradient of its quaternion: (0, slopes) times itself."""
    sweep = plan.sweeps[index]
    signs = spread(slopes, load(plan.signs, index * LANES))
    share = spread(slopes, 1.0 if sweep.flip else 0.5)  # within one row, a pair is met twice
    total = tiles.load_quad(slopes, 0, LANES)
    for part in range(1, _parts(plan, index)):
        other = tiles.load_quad(slopes, part * QUAD, LANES)
        total = tiles.add_scaled(total, other, spread(slopes, 1.0))
    a, b, c = total[X] * signs * signs, total[Y] * signs, total[Z] * signs
    place = sweep.run * MATRIX
    w, x, y, z = tiles.load_quad(products, place, LANES)
    real = 0.0 - (a * x + b * y + c * z)
    gradient = real, w * a + b * z - c * y, w * b + c * x - a * z, w * c + a * y - b * x
    before = tiles.load_quad(d_products, place, LANES)
    tiles.store_quad(d_products, place, LANES, tiles.add_scaled(before, gradient, share))


@routine
def measure_words(
    plan: Sweeps, batch: Batch, first: int, state: Array, adjoint: Array, spare: Array
) -> None:
    used, outputs = tiles.lanes_in_use(batch, first), batch.outputs
    for index in range(len(plan.words)):
        word = plan.words[index]
        if batch.backward:
            store(spare, 0, 0.0)
            for lane in range(used):
                spare[lane] = 2 * outputs[first + lane * batch.step, index]
            weight = load(spare, 0)
            for row in range(plan.rows):
                real, imaginary, sign = _image(plan, word, state, row)
                at, scale = row * ROW, sign * weight
                store(adjoint, at, load(adjoint, at) + scale * real)
                store(adjoint, at + LANES, load(adjoint, at + LANES) + scale * imaginary)
            continue
        for begin in range(0, plan.rows, _PART):
            total = spread(state, 0.0)
            for row in range(begin, min(begin + _PART, plan.rows)):
                real, imaginary, sign = _image(plan, word, state, row)
                overlap = load(state, row * ROW) * real + load(state, row * ROW + LANES) * imaginary
                total = total + sign * overlap
            store(spare, 0, total)
            for lane in range(used):
                outputs[first + lane * batch.step, index] += spare[lane]


@routine
def measure_marginals(plan: Sweeps, batch: Batch, first: int, state: Array, adjoint: Array) -> None:
    used, outputs = tiles.lanes_in_use(batch, first), batch.outputs
    column, lane_bits = len(plan.words), 0 if batch.step else lowest_bit(LANES)
    for index in range(len(plan.sizes)):
        for lane in range(used):
            sample, outcome, row = first + lane * batch.step, 0, 0
            for bit in range(lane_bits):
                outcome ^= plan.outcomes[index, bit] * (lane >> bit & 1)
            for visited in range(1, plan.rows + 1):
                at = row * ROW + lane
                if batch.backward:
                    slope = 2 * outputs[sample, column + outcome]
                    adjoint[at] += slope * state[at]
                    adjoint[at + LANES] += slope * state[at + LANES]
                else:
                    outputs[sample, column + outcome] += state[at] ** 2 + state[at + LANES] ** 2
                row ^= visited & -visited
                outcome ^= plan.outcomes[index, lane_bits + lowest_bit(visited)]
        column += plan.sizes[index]


@fragment
def _image(plan: Sweeps, word: Array, state: Array, row: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return a row of the word times the state: real parts, imaginary parts, and their signs."""
    _, _, real, imaginary = _load_pair(state, row, word["flip"], word["lane_flip"])
    if word["imaginary"]:
        real, imaginary = imaginary, 0.0 - real
    signs = load(plan.signs, (word["signs"] + parity(row & word["read"])) * LANES)
    return real, imaginary, spread(state, signs)


@fragment
def _place(plan: Sweeps, batch: Batch, entry: int) -> int:
    index, part = entry & (plan.amplitudes - 1), LANES * (entry >= plan.amplitudes)
    return part + (index * ROW if batch.step else index // LANES * ROW + index % LANES)


@routine
def _clear(state: Array) -> None:
    for at in range(0, len(state), LANES):
        store(state, at, 0.0)


@routine
def _copy(source: Array, target: Array) -> None:
    for at in range(0, len(source), LANES):
        store(target, at, load(source, at))


@fragment
def _parts(plan: Sweeps, index: int) -> int:
    return max(1, int(1 << plan.sweeps[index].dimensions) // _PART)


@fragment
def _walk(plan: Sweeps, index: int, part: int) -> tuple[int, int]:
    """Return the first row of a part of a sweep, and its number of rows."""
    sweep = plan.sweeps[index]
    row = sweep.origin
    for bit in range(lowest_bit(_PART), sweep.dimensions):
        row ^= plan.bases[sweep.basis + bit] * (part * _PART >> bit & 1)
    return row, min(_PART, 1 << sweep.dimensions)


@fragment
def _gate(plan: Sweeps, products: Array, index: int, direction: float) -> Quad:
    """Return each lane's quaternion: the gate, the gate with 0 and 1 exchanged, or nothing."""
    w, x, y, z = tiles.load_quad(products, plan.sweeps[index].run * MATRIX, LANES)
    signs = spread(products, load(plan.signs, index * LANES))
    active, signs = signs * signs, signs * direction
    return w * active + (1.0 - active), x * active * direction, y * signs, z * signs


@fragment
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


@fragment
def _load_pair(state: Array, row: int, flip: int, lanes: int) -> Quad:
    br, bi = load(state, (row ^ flip) * ROW), load(state, (row ^ flip) * ROW + LANES)
    if lanes:
        br, bi = swap(br, lanes), swap(bi, lanes)
    return load(state, row * ROW), load(state, row * ROW + LANES), br, bi


@fragment
def _store_pair(state: Array, row: int, flip: int, lanes: int, pair: Quad) -> None:
    ar, ai, br, bi = pair
    if lanes:
        br, bi = swap(br, lanes), swap(bi, lanes)
    store(state, row * ROW, ar)
    store(state, row * ROW + LANES, ai)
    store(state, (row ^ flip) * ROW, br)
    store(state, (row ^ flip) * ROW + LANES, bi)
