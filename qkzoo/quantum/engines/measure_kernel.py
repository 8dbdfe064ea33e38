"""Measures a state vector. Going backward, it adds the loss's gradient to ``adjoint`` instead."""

from qkzoo.quantum.circuit import Array
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.gate_kernel import ROW, Sweeps, load_pair
from qkzoo.quantum.engines.simd import (
    LANES,
    Lanes,
    fragment,
    load,
    lowest_bit,
    parity,
    routine,
    spread,
    store,
)
from qkzoo.quantum.engines.tiles import Batch

_BLOCK = 256  # rows that stay in the fastest cache while every word passes over them


@routine
def measure_words(
    plan: Sweeps, batch: Batch, first: int, state: Array, adjoint: Array, spare: Array
) -> None:
    used, outputs = tiles.lanes_in_use(batch, first), batch.outputs
    for begin in range(0, plan.rows, _BLOCK):
        end = min(begin + _BLOCK, plan.rows)
        for index in range(len(plan.words)):
            word = plan.words[index]
            masks = word.flip, word.lane_flip, word.read, word.imaginary, word.signs
            if batch.backward:
                store(spare, 0, 0.0)
                for lane in range(used):
                    spare[lane] = 2 * outputs[first + lane * batch.step, index]
                weight = load(spare, 0)
                for row in range(begin, end):
                    real, imaginary, sign = _image(plan, masks, state, row)
                    at, scale = row * ROW, sign * weight
                    store(adjoint, at, load(adjoint, at) + scale * real)
                    store(adjoint, at + LANES, load(adjoint, at + LANES) + scale * imaginary)
            else:
                total = spread(state, 0.0)
                for row in range(begin, end):
                    real, imaginary, sign = _image(plan, masks, state, row)
                    at = row * ROW
                    total = total + sign * (
                        load(state, at) * real + load(state, at + LANES) * imaginary
                    )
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
def _image(
    plan: Sweeps, masks: tuple[int, ...], state: Array, row: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a row of the word times the state: real parts, imaginary parts, and their signs."""
    flip, lane_flip, read, is_imaginary, signs = masks
    _, _, real, imaginary = load_pair(state, row, flip, lane_flip)
    if is_imaginary:
        real, imaginary = imaginary, 0.0 - real
    return real, imaginary, spread(state, load(plan.signs, (signs + parity(row & read)) * LANES))
