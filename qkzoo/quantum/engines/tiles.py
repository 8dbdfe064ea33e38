"""What both kernels share: a tile's values, the products of its runs, and their gradients.

A tile is what one pass simulates. Its eight lanes hold eight samples, or, in a wide tile,
eight entries of one sample. Lane ``l`` belongs to sample ``first + l * launch.step``.
"""

import math
from typing import NamedTuple

import numpy as np

from qkzoo._native.jit import compiled, routine
from qkzoo._native.lanes import nearest
from qkzoo._native.simd import load, spread, store
from qkzoo._native.vector import LANES, Lanes
from qkzoo.quantum.circuit import Array, X, Y, Z

Quad = tuple[Lanes, Lanes, Lanes, Lanes]


def record(fields: str) -> np.dtype[np.void]:
    """Return the type of a table's rows, whose fields are whole numbers."""
    return np.dtype([(name, "i8") for name in fields.split()])


FIXED, VARIABLE = 0, 4  # kinds of factor; a rotation's kind is its axis
FACTOR = np.dtype([("kind", "i8"), ("matrix", "i8"), ("column", "i8"), ("scale", "f8")])
RUN = record("first last width per_sample")
GAP = 21 * 16  # between vectors, whose sizes would put them all in the same cache sets
QUAD = 4 * LANES
MATRIX = 4 * QUAD  # a run's product, column by column

# Taylor series, highest power first, exact to double precision within a quarter turn.
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


class Factors(NamedTuple):
    runs: Array
    factors: Array
    waves: Array  # for each factor, the first that has the same angle
    matrices: Array  # (matrices, 16) columns
    constants: Array
    longest: int
    spin: bool


class Launch(NamedTuple):
    """The arrays of one call of a kernel.

    Going backward, ``outputs`` holds the outputs' gradients, and the ``d_`` arrays are filled.
    """

    batched: Array  # (B, columns)
    shared: Array  # (columns,)
    start: Array  # (B, entries of the prepared state)
    outputs: Array  # (B, outputs), float64
    d_batched: Array
    d_shared: Array  # (workers, columns)
    d_start: Array
    step: int
    workers: int
    backward: bool


class Scratch(NamedTuple):
    """A worker's own memory, in lanes."""

    values: Array
    d_values: Array
    waves: Array  # each factor's cosine and sine
    products: Array
    d_products: Array
    trail: Array  # a column of a product, before each factor


@compiled
def begin_work(factors: Factors, launch: Launch) -> Scratch:
    """Allocate, and compute what is the same for every sample."""
    dtype = launch.shared.dtype
    first = launch.batched.shape[1]
    constants = first + len(launch.shared)
    columns = constants + len(factors.constants)
    scratch = Scratch(
        np.empty(columns * LANES, dtype),
        np.zeros(columns * LANES, dtype),
        np.empty(len(factors.factors) * 2 * LANES, dtype),
        np.empty(len(factors.runs) * MATRIX, dtype),
        np.zeros(len(factors.runs) * MATRIX * launch.backward, dtype),
        np.empty(factors.longest * QUAD, dtype),
    )
    for column in range(first, constants):
        store(scratch.values, column * LANES, launch.shared[column - first])
    for column in range(constants, columns):
        store(scratch.values, column * LANES, factors.constants[column - constants])
    _evaluate(factors, scratch, first, columns)
    return scratch


@routine
def begin_tile(factors: Factors, launch: Launch, scratch: Scratch, first: int) -> None:
    samples, columns = launch.batched.shape
    for lane in range(LANES):
        sample = min(first + lane * launch.step, samples - 1)
        for column in range(columns):
            scratch.values[column * LANES + lane] = launch.batched[sample, column]
    if columns:
        _evaluate(factors, scratch, np.int64(0), columns)


@routine
def finish_tile(factors: Factors, launch: Launch, scratch: Scratch, first: int) -> None:
    """Carry the gradients of the tile's own products back to its samples."""
    _differentiate(factors, scratch, np.bool_(True))
    for column in range(launch.batched.shape[1]):
        for lane in range(lanes_in_use(launch, first)):
            gradient = scratch.d_values[column * LANES + lane]
            launch.d_batched[first + lane * launch.step, column] += gradient
        store(scratch.d_values, column * LANES, 0.0)


@routine
def finish_work(factors: Factors, launch: Launch, scratch: Scratch, worker: int) -> None:
    _differentiate(factors, scratch, np.bool_(False))
    first = launch.batched.shape[1]
    for column in range(len(launch.shared)):
        for lane in range(LANES):
            launch.d_shared[worker, column] += scratch.d_values[(first + column) * LANES + lane]


@routine
def lanes_in_use(launch: Launch, first: int) -> int:
    return min(LANES, len(launch.outputs) - first) if launch.step else LANES


@routine
def load_quad(array: Array, offset: int, stride: int) -> Quad:
    low = load(array, offset), load(array, offset + stride)
    return low[0], low[1], load(array, offset + 2 * stride), load(array, offset + 3 * stride)


@routine
def store_quad(array: Array, offset: int, stride: int, quad: Quad) -> None:
    store(array, offset, quad[0])
    store(array, offset + stride, quad[1])
    store(array, offset + 2 * stride, quad[2])
    store(array, offset + 3 * stride, quad[3])


@routine
def add_scaled(total: Quad, quad: Quad, scale: Lanes) -> Quad:
    a, b, c, d = quad
    return total[0] + a * scale, total[1] + b * scale, total[2] + c * scale, total[3] + d * scale


@routine
def wave(turns: Lanes) -> tuple[Lanes, Lanes]:
    """Return the cosine and sine of an angle in turns, from those of half of it."""
    half = (turns - nearest(turns)) * math.pi
    square = half * half
    sin = cos = square * 0.0
    for coefficient in _SIN:
        sin = sin * square + coefficient
    for coefficient in _COS:
        cos = cos * square + coefficient
    sin = sin * half
    return 1.0 - 2.0 * sin * sin, 2.0 * sin * cos


@routine
def _evaluate(factors: Factors, scratch: Scratch, low: int, high: int) -> None:
    """Update the waves of the columns in [low, high), and the products that they complete."""
    for index in range(len(factors.factors)):
        factor = factors.factors[index]
        if factors.waves[index] == index and factor.scale != 0 and low <= factor.column < high:
            value = spread(factors.constants, load(scratch.values, factor.column * LANES))
            cos, sin = wave(value * (factor.scale / (2 * math.pi)))  # in double precision
            store(scratch.waves, 2 * index * LANES, cos)
            store(scratch.waves, (2 * index + 1) * LANES, sin)
    per_sample = high * LANES < len(scratch.values)
    for index in range(len(factors.runs)):
        run = factors.runs[index]
        if run.per_sample == per_sample:
            for column in range(run.width):
                product = _multiply_out(factors, scratch, index, column)
                store_quad(scratch.products, index * MATRIX + column * QUAD, LANES, product)


@routine
def _differentiate(factors: Factors, scratch: Scratch, per_sample: bool) -> None:
    """Move the gradients of products into those of values."""
    d_values, zero = scratch.d_values, spread(scratch.values, 0.0)
    for index in range(len(factors.runs)):
        run = factors.runs[index]
        if run.per_sample != per_sample:
            continue
        for column in range(run.width):
            after = _multiply_out(factors, scratch, index, column)
            place = index * MATRIX + column * QUAD
            gradient = load_quad(scratch.d_products, place, LANES)
            store_quad(scratch.d_products, place, LANES, (zero, zero, zero, zero))
            for position in range(run.last - 1, run.first - 1, -1):
                factor = factors.factors[position]
                before = load_quad(scratch.trail, (position - run.first) * QUAD, LANES)
                if factor.kind == VARIABLE:
                    for entry in range(16):
                        at = factors.matrices[factor.matrix, entry] * LANES
                        term = gradient[entry // 4] * before[entry % 4]
                        store(d_values, at, load(d_values, at) + term)
                elif factor.kind != FIXED:
                    t = _turn(factor.kind, factors.spin, zero, zero + 1.0, 0.0, after)
                    g, at = gradient, factor.column * LANES
                    term = (g[0] * t[0] + g[1] * t[1]) + (g[2] * t[2] + g[3] * t[3])
                    store(d_values, at, load(d_values, at) + term * factor.scale)
                gradient = _multiply(factors, scratch, position, gradient, True)
                after = before


@routine
def _multiply_out(factors: Factors, scratch: Scratch, index: int, column: int) -> Quad:
    """Return one column of a run's product, and leave its trail."""
    run, like = factors.runs[index], scratch.values
    low = spread(like, column == 0), spread(like, column == 1)
    vector = low[0], low[1], spread(like, column == 2), spread(like, column == 3)
    for position in range(run.first, run.last):
        store_quad(scratch.trail, (position - run.first) * QUAD, LANES, vector)
        vector = _multiply(factors, scratch, position, vector, False)
    return vector


@routine
def _multiply(factors: Factors, scratch: Scratch, position: int, v: Quad, transpose: bool) -> Quad:
    factor = factors.factors[position]
    if factor.kind == FIXED or factor.kind == VARIABLE:
        entries = factors.matrices[factor.matrix]
        down, along = (1, 4) if transpose else (4, 1)
        return (
            _dot(scratch.values, entries, down * 0, along, v),
            _dot(scratch.values, entries, down, along, v),
            _dot(scratch.values, entries, down * 2, along, v),
            _dot(scratch.values, entries, down * 3, along, v),
        )
    at = 2 * factors.waves[position] * LANES
    cos, sin = load(scratch.waves, at), load(scratch.waves, at + LANES)
    turned: Quad = _turn(factor.kind, factors.spin, cos, 0.0 - sin if transpose else sin, 1.0, v)
    return turned


@routine
def _dot(values: Array, entries: Array, first: int, stride: int, v: Quad) -> Lanes:
    a, b = entries[first] * LANES, entries[first + stride] * LANES
    c, d = entries[first + 2 * stride] * LANES, entries[first + 3 * stride] * LANES
    low = load(values, a) * v[0] + load(values, b) * v[1]
    return low + (load(values, c) * v[2] + load(values, d) * v[3])


@routine
def _turn(axis: int, spin: bool, cos: Lanes, sin: Lanes, rest: float, v: Quad) -> Quad:
    """Multiply by ``rest * A + cos * B + sin * C``, as in ``rotation_parts``."""
    w = v[0]
    if axis == X:
        along, a, b = v[X], v[Y], v[Z]
    elif axis == Y:
        along, a, b = v[Y], v[Z], v[X]
    else:
        along, a, b = v[Z], v[X], v[Y]
    a, b = cos * a - sin * b, cos * b + sin * a
    if spin:
        w, along = cos * w - sin * along, cos * along + sin * w
    else:
        w, along = w * rest, along * rest
    if axis == X:
        return w, along, a, b
    return (w, b, along, a) if axis == Y else (w, a, b, along)
