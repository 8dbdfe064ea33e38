"""A shallow circuit's expectation value, as a polynomial in the sines and cosines of its angles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qkzoo.quantum.circuit import (
    NEGLIGIBLE,
    Array,
    Gate,
    Rotation,
    Word,
    Z,
    constant_transfer,
    rotation_parts,
    without_controls,
)


class Factor(NamedTuple):
    """``function(scale * value)``, for the value in a column."""

    column: int
    function: str  # "cos" or "sin"
    scale: float


Monomial = tuple[Factor, ...]
Polynomial = dict[Monomial, float]


def expand(gates: Sequence[Gate], word: Word, limit: int) -> Polynomial | None:
    """Carry a word back to |0...0>, gate by gate. Give up once it has over ``limit`` terms."""
    terms: dict[tuple[Word, Monomial], float] = {(word, ()): 1.0}
    for gate in reversed(list(without_controls(gates))):
        parts = list(_parts(gate))
        shape = (4,) * len(gate.wires)
        carried: dict[tuple[Word, Monomial], float] = defaultdict(float)
        for (current, monomial), coefficient in terms.items():
            letters = dict(current)
            row = np.ravel_multi_index([letters.get(wire, 0) for wire in gate.wires], shape)
            for factors, matrix in parts:
                for column in np.flatnonzero(matrix[row]):
                    letters.update(zip(gate.wires, map(int, np.unravel_index(column, shape))))
                    new = tuple(sorted(item for item in letters.items() if item[1]))
                    key = new, tuple(sorted(monomial + factors))
                    carried[key] += coefficient * float(matrix[row, column])
        terms = {key: value for key, value in carried.items() if abs(value) > NEGLIGIBLE}
        if len(terms) > limit:
            return None
    polynomial: Polynomial = defaultdict(float)
    for (current, monomial), coefficient in terms.items():
        if all(letter == Z for _, letter in current):  # X and Y average to zero in |0>
            polynomial[monomial] += coefficient
    return dict(polynomial)


def _parts(gate: Gate) -> Iterator[tuple[Monomial, Array]]:
    if isinstance(gate, Rotation) and gate.column is not None:
        cos, sin = (Factor(gate.column, name, gate.scale) for name in ("cos", "sin"))
        yield from zip([(), (cos,), (sin,)], rotation_parts(gate.axis), strict=True)
    else:
        yield (), constant_transfer(gate)
