"""The Pauli-basis kernel. Noise cannot be undone, so going backward it keeps each tensor.

All tensors lie in one arena: two places that take turns, then those that are kept.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from qkzoo._native.jit import Kernel, compiled, routine
from qkzoo._native.simd import load, spread, store
from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import Array
from qkzoo.quantum.engines import tiles
from qkzoo.quantum.engines.tiles import MATRIX, QUAD, Factors, Launch, Quad, Scratch, record

# Sizes count elements, lanes included. A gather has terms, and a product has none.
STEP = record("before after terms table run inner kept")
NETWORK = record("first last loads column outputs")


class Steps(NamedTuple):
    networks: Array
    steps: Array  # ``kept`` is where the backward pass wants a step's input, or 0
    sources: Array
    weights: Array
    second: int  # the second place in the arena


@compiled
def simulate(
    worker: int, plan: Steps, factors: Factors, launch: Launch, arenas: Array, lasting: bool
) -> None:
    """Run one worker's tiles, or its networks if there is one tile and nothing is batched.

    ``lasting`` arenas hold their tensors from the forward launch to the backward one.
    """
    scratch = tiles.begin_work(factors, launch)
    arena, samples = arenas[worker], LANES if launch.step else 1
    by_tile = len(launch.outputs) > samples
    begin, stride = (worker, launch.workers) if by_tile else (0, 1)
    for first in range(begin * samples, len(launch.outputs), stride * samples):
        tiles.begin_tile(factors, launch, scratch, first)
        for index in range(worker - begin, len(plan.networks), launch.workers // stride):
            _contract(plan, launch, scratch, arena, index, first, lasting)
        if launch.backward:
            tiles.finish_tile(factors, launch, scratch, first)
    if launch.backward:
        tiles.finish_work(factors, launch, scratch, worker)


@Kernel
def share(plan: Steps, factors: Factors, launch: Launch, arenas: Array, lasting: bool) -> None:
    for worker in prange(launch.workers):
        simulate(np.int64(worker), plan, factors, launch, arenas, lasting)


@routine
def _contract(
    plan: Steps,
    launch: Launch,
    scratch: Scratch,
    arena: Array,
    index: int,
    first: int,
    lasting: bool,
) -> None:
    network = plan.networks[index]
    lanes = LANES if launch.step else 1
    used = min(lanes, tiles.lanes_in_use(launch, first))
    entries = launch.start.shape[1] * network.loads
    keeps, done = launch.backward or lasting, launch.backward and lasting
    here = plan.steps[network.first].kept * keeps
    if not entries:
        store(arena, here, 1.0)
    for lane in range(lanes):
        for entry in range(entries):
            arena[here + entry * lanes + lane] = launch.start[first + min(lane, used - 1), entry]
    for position in range(network.last if done else network.first, network.last):
        step = plan.steps[position]
        there = _next_place(plan, step, here)
        if keeps and position + 1 < network.last and plan.steps[position + 1].kept:
            there = plan.steps[position + 1].kept
        if step.terms:
            _gather(plan, step, lanes, arena, here, there)
        else:
            _multiply(step, scratch.products, arena, here, there)
        here = there
    if not launch.backward:
        for lane in range(used):
            outputs = launch.outputs[first + lane, network.column :]
            for entry in range(network.outputs):
                outputs[entry] = arena[here + entry * lanes + lane]
        return
    for lane in range(lanes):
        outputs = launch.outputs[first + min(lane, used - 1), network.column :]
        for entry in range(network.outputs):
            arena[entry * lanes + lane] = outputs[entry] if lane < used else 0
    here = 0
    for position in range(network.last - 1, network.first - 1, -1):
        step = plan.steps[position]
        there = _next_place(plan, step, here)
        if step.terms:
            _scatter(plan, step, lanes, arena, here, there)
        else:
            if step.kept:
                _correlate(step, scratch.d_products, arena, here)
            _multiply_back(step, scratch.products, arena, here, there)
        here = there
    for lane in range(used):
        for entry in range(entries):
            launch.d_start[first + lane, entry] += arena[here + entry * lanes + lane]


@routine
def _next_place(plan: Steps, step: Array, here: int) -> int:
    if here <= plan.second and step["terms"] == 0 and step["before"] == step["after"]:
        return here
    return plan.second if here == 0 else 0


@routine
def _gather(plan: Steps, step: Array, lanes: int, arena: Array, here: int, there: int) -> None:
    old, new, count = arena[here:], arena[there:], step["after"] // lanes
    for term in range(step["terms"]):
        table = step["table"] + term * count
        sources, weights = plan.sources[table:], plan.weights[table:]
        if lanes == 1 and term == 0:
            for j in range(count):
                new[j] = weights[j] * old[sources[j]]
        elif lanes == 1:
            for j in range(count):
                new[j] += weights[j] * old[sources[j]]
        else:
            for j in range(count):
                value = load(old, sources[j] * LANES) * weights[j]
                store(new, j * LANES, value + load(new, j * LANES) if term else value)


@routine
def _scatter(plan: Steps, step: Array, lanes: int, arena: Array, here: int, there: int) -> None:
    new, old, count = arena[here:], arena[there:], step["after"] // lanes
    for at in range(0, step["before"], LANES):
        store(old, at, 0.0)
    for term in range(step["terms"]):
        table = step["table"] + term * count
        sources, weights = plan.sources[table:], plan.weights[table:]
        if lanes == 1:
            for j in range(count):
                old[sources[j]] += weights[j] * new[j]
        else:
            for j in range(count):
                at = sources[j] * LANES
                store(old, at, load(old, at) + load(new, j * LANES) * weights[j])


@routine
def _multiply(step: Array, products: Array, arena: Array, here: int, there: int) -> None:
    inner, matrix, zero = step["inner"], step["run"] * MATRIX, spread(arena, 0.0)
    if step["before"] < step["after"]:
        vector = tiles.load_quad(products, matrix, LANES)
        for at in range(0, inner, LANES):
            joined = tiles.add_scaled((zero, zero, zero, zero), vector, load(arena, here + at))
            tiles.store_quad(arena, there + at, inner, joined)
        return
    for block in range(0, step["after"], 4 * inner):
        for at in range(block, block + inner, LANES):
            v = tiles.load_quad(arena, here + at, inner)
            tiles.store_quad(arena, there + at, inner, _times(products, matrix, LANES, QUAD, v))


@routine
def _multiply_back(step: Array, products: Array, arena: Array, here: int, there: int) -> None:
    inner, matrix = step["inner"], step["run"] * MATRIX
    if step["before"] < step["after"]:
        a, b, c, d = tiles.load_quad(products, matrix, LANES)
        for at in range(0, inner, LANES):
            g = tiles.load_quad(arena, here + at, inner)
            store(arena, there + at, a * g[0] + b * g[1] + c * g[2] + d * g[3])
        return
    for block in range(0, step["after"], 4 * inner):
        for at in range(block, block + inner, LANES):
            g = tiles.load_quad(arena, here + at, inner)
            tiles.store_quad(arena, there + at, inner, _times(products, matrix, QUAD, LANES, g))


@routine
def _correlate(step: Array, d_products: Array, arena: Array, here: int) -> None:
    """Add the gradient of a run's matrix, two columns at a time, to stay in registers."""
    inner, kept, matrix = step["inner"], step["kept"], step["run"] * MATRIX
    if step["before"] < step["after"]:
        total = tiles.load_quad(d_products, matrix, LANES)
        for at in range(0, inner, LANES):
            g = tiles.load_quad(arena, here + at, inner)
            total = tiles.add_scaled(total, g, load(arena, kept + at))
        tiles.store_quad(d_products, matrix, LANES, total)
        return
    for column in range(0, 4, 2):
        place, source = matrix + column * QUAD, kept + column * inner
        left = tiles.load_quad(d_products, place, LANES)
        right = tiles.load_quad(d_products, place + QUAD, LANES)
        for block in range(0, step["after"], 4 * inner):
            for at in range(block, block + inner, LANES):
                g = tiles.load_quad(arena, here + at, inner)
                left = tiles.add_scaled(left, g, load(arena, source + at))
                right = tiles.add_scaled(right, g, load(arena, source + inner + at))
        tiles.store_quad(d_products, place, LANES, left)
        tiles.store_quad(d_products, place + QUAD, LANES, right)


@routine
def _times(products: Array, matrix: int, down: int, along: int, v: Quad) -> Quad:
    a, b, c, d = tiles.load_quad(products, matrix, down)
    result = a * v[0], b * v[0], c * v[0], d * v[0]
    result = tiles.add_scaled(result, tiles.load_quad(products, matrix + along, down), v[1])
    result = tiles.add_scaled(result, tiles.load_quad(products, matrix + 2 * along, down), v[2])
    quad: Quad = tiles.add_scaled(result, tiles.load_quad(products, matrix + 3 * along, down), v[3])
    return quad
