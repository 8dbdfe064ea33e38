"""The state-vector kernel, with adjoint gradients: going backward, each gate is undone.

A worker's ``memory`` is three vectors: the state, its adjoint, and room for phases and sums.
"""

import numpy as np
from numba import prange

from qkzoo._native.jit import Kernel, compiled, routine, stage
from qkzoo._native.simd import load, store
from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import Array
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.statevector import gate_kernel as gates
from qkzoo.quantum.engines.statevector import phase_kernel as phases
from qkzoo.quantum.engines.statevector.gate_kernel import PHASES, ROW, Scans
from qkzoo.quantum.engines.statevector.measure_kernel import measure_marginals, measure_words
from qkzoo.quantum.engines.tiles import QUAD, Factors, Launch, Scratch


@Kernel
def _evolve(plan: Scans, scratch: Scratch, memory: Array) -> None:
    products, state, angles = scratch.products, memory[0], memory[2]
    for number in range(len(plan.stages) - 1):
        first, last = plan.stages[number], plan.stages[number + 1]
        diagonal = plan.scans[first].axis == PHASES
        if diagonal:
            phases.compute(plan, scratch.values, first, angles)
        for part in prange(gates.count_parts(plan)):
            if diagonal:
                phases.apply(plan, np.int64(part), angles, state)
            else:
                for index in range(first, last):
                    gates.apply(plan, products, index, np.int64(part), state)


@Kernel
def _unwind(plan: Scans, scratch: Scratch, memory: Array) -> None:
    products, state, adjoint, angles = scratch.products, memory[0], memory[1], memory[2]
    for number in range(len(plan.stages) - 2, -1, -1):
        first, last = plan.stages[number], plan.stages[number + 1]
        slopes = np.empty((last - first, gates.count_parts(plan) * QUAD), state.dtype)
        diagonal = plan.scans[first].axis == PHASES
        if diagonal:
            phases.compute(plan, scratch.values, first, angles)
        for part in prange(gates.count_parts(plan)):
            if diagonal:
                phases.undo(plan, np.int64(part), angles, state, adjoint)
            else:
                for index in range(last - 1, first - 1, -1):
                    out = slopes[index - first]
                    gates.undo(plan, products, index, np.int64(part), state, adjoint, out)
        if diagonal:
            phases.collect(plan, scratch.d_values, first, angles)
        else:
            for index in range(first, last):
                gates.collect(plan, products, scratch.d_products, index, slopes[index - first])


_evolve_alone, _unwind_alone = _evolve.serial, _unwind.serial


@compiled
def simulate(
    worker: int, plan: Scans, factors: Factors, launch: Launch, memories: Array, kept: Array
) -> None:
    """Run one worker's tiles. ``kept`` holds each tile's final state, unless it is empty."""
    scratch, memory = tiles.begin_work(factors, launch), memories[3 * worker : 3 * worker + 3]
    samples = LANES if launch.step else 1
    for first in range(worker * samples, len(launch.outputs), launch.workers * samples):
        if _begin(plan, factors, launch, scratch, first, memory[0], kept):
            _evolve_alone(plan, scratch, memory)
        _measure(plan, launch, first, memory, kept)
        if launch.backward:
            _unwind_alone(plan, scratch, memory)
            _finish(plan, factors, launch, scratch, first, memory[1], worker)


@Kernel
def share_tiles(
    plan: Scans, factors: Factors, launch: Launch, memories: Array, kept: Array
) -> None:
    for worker in prange(launch.workers):
        simulate(np.int64(worker), plan, factors, launch, memories, kept)


def share_gates(plan: Scans, factors: Factors, launch: Launch, memory: Array, kept: Array) -> None:
    """Run a few large, wide tiles one after the other, with all threads on each gate."""
    scratch = tiles.begin_work(factors, launch)
    for first in range(len(launch.outputs)):
        if _begin(plan, factors, launch, scratch, first, memory[0], kept):
            _evolve(plan, scratch, memory)
        _measure(plan, launch, first, memory, kept)
        if launch.backward:
            _unwind(plan, scratch, memory)
            _finish(plan, factors, launch, scratch, first, memory[1], 0)


@stage
def _begin(
    plan: Scans,
    factors: Factors,
    launch: Launch,
    scratch: Scratch,
    first: int,
    state: Array,
    kept: Array,
) -> bool:
    """Set the state to the start and return True, or to the kept final state."""
    tiles.begin_tile(factors, launch, scratch, first)
    if len(kept) and launch.backward:
        _copy(kept[first // LANES if launch.step else first], state)
        return False
    _clear(state)
    for lane in range(tiles.lanes_in_use(launch, first) if launch.step else 1):
        state[lane] = 1
        for entry in range(launch.start.shape[1]):  # real parts, then any imaginary parts
            state[_place(plan, launch, entry) + lane] = launch.start[first + lane, entry]
    return True


@stage
def _measure(plan: Scans, launch: Launch, first: int, memory: Array, kept: Array) -> None:
    """Write the outputs. Going backward, set the adjoint to the gradient of the loss instead."""
    if launch.backward:
        _clear(memory[1])
    elif len(kept):
        _copy(memory[0], kept[first // LANES if launch.step else first])
    measure_words(plan, launch, first, memory)
    measure_marginals(plan, launch, first, memory)


@stage
def _finish(
    plan: Scans,
    factors: Factors,
    launch: Launch,
    scratch: Scratch,
    first: int,
    adjoint: Array,
    worker: int,
) -> None:
    for lane in range(tiles.lanes_in_use(launch, first) if launch.step else 1):
        for entry in range(launch.start.shape[1]):
            launch.d_start[first + lane, entry] = adjoint[_place(plan, launch, entry) + lane]
    tiles.finish_tile(factors, launch, scratch, first)
    if first + launch.workers * (LANES if launch.step else 1) >= len(launch.outputs):
        tiles.finish_work(factors, launch, scratch, worker)


@routine
def _place(plan: Scans, launch: Launch, entry: int) -> int:
    index, part = entry & (plan.amplitudes - 1), LANES * (entry >= plan.amplitudes)
    return part + (index * ROW if launch.step else index // LANES * ROW + index % LANES)


@routine
def _clear(state: Array) -> None:
    for at in range(0, len(state), LANES):
        store(state, at, 0.0)


@routine
def _copy(source: Array, target: Array) -> None:
    for at in range(0, len(source), LANES):
        store(target, at, load(source, at))
