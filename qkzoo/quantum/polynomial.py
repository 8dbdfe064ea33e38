"""A shallow circuit's expectation value, as a polynomial in the sines and cosines of its angles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from qkzoo.quantum.circuit import (
    NEGLIGIBLE,
    Array,
    Gate,
    Rotation,
    Word,
    Z,
    constant_matrix,
    light_cone,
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
Terms = dict[tuple[Word, Monomial], float]  # an observable


def expand(gates: Sequence[Gate], word: Word, limit: int) -> Polynomial | None:
    """Carry a word back to |0...0>, gate by gate. Give up if it has over ``limit`` terms."""
    gates = list(without_controls(light_cone(gates, dict(word))))
    first = {wire: index for index, gate in reversed(list(enumerate(gates))) for wire in gate.wires}
    terms = _at_start({(word, ()): 1.0}, dict(word).keys() - first.keys())
    for index, gate in reversed(list(enumerate(gates))):
        terms = _before(terms, gate)
        terms = _at_start(terms, {wire for wire in gate.wires if first[wire] == index})
        if len(terms) > 4 * limit:
            return None
    return {monomial: c for (_, monomial), c in terms.items()} if len(terms) <= limit else None


def _before(terms: Terms, gate: Gate) -> Terms:
    """Return the same observable as it is before the gate."""
    parts, shape = list(_parts(gate)), (4,) * len(gate.wires)
    carried: Terms = defaultdict(float)
    for (word, monomial), coefficient in terms.items():
        letters = dict(word)
        row = np.ravel_multi_index([letters.get(wire, 0) for wire in gate.wires], shape)
        for factors, matrix in parts:
            for column in np.flatnonzero(matrix[row]):
                letters.update(
                    zip(gate.wires, map(int, np.unravel_index(column, shape)), strict=True)
                )
                new = tuple(sorted(item for item in letters.items() if item[1]))
                carried[new, tuple(sorted(monomial + factors))] += coefficient * float(
                    matrix[row, column]
                )
    return carried


def _at_start(terms: Terms, wires: Set[int]) -> Terms:
    """Average over wires that are in |0>, where X and Y give 0, and Z gives 1."""
    averaged: Terms = defaultdict(float)
    for (word, monomial), coefficient in terms.items():
        if all(letter == Z for wire, letter in word if wire in wires):
            averaged[tuple(item for item in word if item[0] not in wires), monomial] += coefficient
    return {key: value for key, value in averaged.items() if abs(value) > NEGLIGIBLE}


def _parts(gate: Gate) -> Iterator[tuple[Monomial, Array]]:
    if isinstance(gate, Rotation) and gate.column is not None:
        cos, sin = (Factor(gate.column, name, gate.scale) for name in ("cos", "sin"))
        yield from zip([(), (cos,), (sin,)], rotation_parts(gate.axis), strict=True)
    else:
        yield (), constant_matrix(gate)
