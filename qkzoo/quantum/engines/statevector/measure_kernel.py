"""Measures a state vector. Going backward, it adds the loss's gradient to ``adjoint`` instead.

Words that flip the same wires differ only in their signs, so they share one pass over the state
and a Walsh-Hadamard transform, of which each then reads a few entries.
"""

from qkzoo._native.bits import lowest_bit, parity
from qkzoo._native.jit import routine
from qkzoo._native.simd import load, spread, store
from qkzoo._native.vector import LANES, Lanes
from qkzoo.quantum.circuit import Array
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.statevector.gate_kernel import PART, ROW, TAG, Scans, load_pair
from qkzoo.quantum.engines.statevector.phase_kernel import transform
from qkzoo.quantum.engines.tiles import Launch

BLOCK = 256  # rows that stay in the fastest cache while every word passes over them


@routine
def measure_words(plan: Scans, launch: Launch, first: int, memory: Array) -> None:
    state, adjoint, room = memory[0], memory[1], memory[2]
    used, outputs, rows = tiles.lanes_in_use(launch, first), launch.outputs, min(BLOCK, plan.rows)
    spare = rows * LANES  # one more vector of room, to reach single lanes
    for begin in range(0, plan.rows, BLOCK):
        for number in range(len(plan.families)):
            family = plan.families[number]
            masks, span = (family.flip, family.lane_flip, family.imaginary), family.span
            if launch.backward:
                for row in range(rows + 1):
                    store(room, row * LANES, 0.0)
            else:
                for row in range(rows):
                    (a, b), at = _image(masks, state, begin + row), (begin + row) * ROW
                    store(room, row * LANES, load(state, at) * a + load(state, at + LANES) * b)
                transform(room, rows, span)
            for index in range(family.first, family.last):
                word = plan.words[index]
                column, low, high = word.column, word.read & (span - 1), word.read & -span
                signs = spread(state, load(plan.signs, word.signs * LANES))
                if launch.backward:
                    for lane in range(used):
                        room[spare + lane] = 2 * outputs[first + lane * launch.step, column]
                    weight = load(room, spare) * signs
                    for row in range(low, rows, span):
                        term = weight * (1 - 2 * parity((begin + row) & high))
                        store(room, row * LANES, load(room, row * LANES) + term)
                else:
                    total = spread(state, 0.0)
                    for row in range(low, rows, span):
                        sign = 1 - 2 * parity((begin + row) & high)
                        total = total + load(room, row * LANES) * sign
                    store(room, spare, total * signs)
                    for lane in range(used):
                        outputs[first + lane * launch.step, column] += room[spare + lane]
            if launch.backward:
                transform(room, rows, span)
                for row in range(rows):
                    a, b = _image(masks, state, begin + row)
                    _add(adjoint, begin + row, load(room, row * LANES), a, b)


@routine
def measure_marginals(plan: Scans, launch: Launch, first: int, memory: Array) -> None:
    """Walk over the rows in stretches that have one outcome in each lane."""
    state, adjoint, room = memory[0], memory[1], memory[2]
    used, outputs = tiles.lanes_in_use(launch, first), launch.outputs
    for index in range(len(plan.marginals)):
        marginal = plan.marginals[index]
        stretch, basis, lanes = min(marginal.stretch, PART), marginal.basis, marginal.lanes
        place = 0  # a row, tagged with its outcome
        store(room, 0, 0.0)
        for begin in range(0, plan.rows, stretch):
            outcome = place >> TAG
            if launch.backward:
                for lane in range(used):
                    column = marginal.column + (outcome ^ plan.bases[lanes + lane])
                    room[lane] = 2 * outputs[first + lane * launch.step, column]
            weight, total = load(room, 0), spread(state, 0.0)
            for visited in range(begin + 1, begin + stretch + 1):
                row = place & (plan.rows - 1)
                a, b = load(state, row * ROW), load(state, row * ROW + LANES)
                if launch.backward:
                    _add(adjoint, row, weight, a, b)
                total = total + (a * a + b * b)
                place ^= plan.bases[basis + lowest_bit(visited)]
            if not launch.backward:
                store(room, 0, total)
                for lane in range(used):
                    column = marginal.column + (outcome ^ plan.bases[lanes + lane])
                    outputs[first + lane * launch.step, column] += room[lane]


@routine
def _image(masks: tuple[int, ...], state: Array, row: int) -> tuple[Lanes, Lanes]:
    """Return a row of a word times the state, up to its sign: real parts and imaginary parts."""
    flip, lane_flip, is_imaginary = masks
    _, _, real, imaginary = load_pair(state, row, flip, lane_flip)
    return (imaginary, 0.0 - real) if is_imaginary else (real, imaginary)


@routine
def _add(adjoint: Array, row: int, weight: Lanes, real: Lanes, imaginary: Lanes) -> None:
    store(adjoint, row * ROW, load(adjoint, row * ROW) + weight * real)
    store(adjoint, row * ROW + LANES, load(adjoint, row * ROW + LANES) + weight * imaginary)
