"""A shallow circuit's expectation value, as a polynomial in the sines and cosines of its angles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import product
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
    rotation_parts,
)


class Factor(NamedTuple):
    """A function of the angle of the gates that read a column."""

    column: int
    function: str  # "cos" or "sin"


Monomial = tuple[Factor, ...]
Polynomial = dict[Monomial, float]
Terms = dict[tuple[Word, Monomial], float]  # an observable


def expand(gates: Sequence[Gate], word: Word, limit: int) -> Polynomial | None:
    """Carry a word back to |0...0>, gate by gate. Give up if it has over ``limit`` terms."""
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
    carried: Terms = defaultdict(float)
    images = _images(gate)
    for (word, monomial), coefficient in terms.items():
        letters = dict(word)
        row = tuple(letters.pop(wire, 0) for wire in gate.wires)
        for factors, image, weight in images[row]:
            new = tuple(sorted([*letters.items(), *image]))
            carried[new, tuple(sorted(monomial + factors))] += coefficient * weight
    return carried


def _images(gate: Gate) -> dict[tuple[int, ...], list[tuple[Monomial, Word, float]]]:
    """Return the terms that each choice of letters on the gate's wires becomes."""
    letters = list(product(range(4), repeat=len(gate.wires)))
    images = defaultdict(list)
    for factors, matrix in _parts(gate):
        for row, column in np.argwhere(matrix).tolist():
            word = tuple(item for item in zip(gate.wires, letters[column], strict=True) if item[1])
            images[letters[row]].append((factors, word, float(matrix[row, column])))
    return images


def _at_start(terms: Terms, wires: Set[int]) -> Terms:
    """Average over wires that are in |0>, where X and Y give 0, and Z gives 1."""
    averaged: Terms = defaultdict(float)
    for (word, monomial), coefficient in terms.items():
        if all(letter == Z for wire, letter in word if wire in wires):
            averaged[tuple(item for item in word if item[0] not in wires), monomial] += coefficient
    return {key: value for key, value in averaged.items() if abs(value) > NEGLIGIBLE}


def _parts(gate: Gate) -> Iterator[tuple[Monomial, Array]]:
    if isinstance(gate, Rotation) and gate.column is not None:
        cos, sin = (Factor(gate.column, name) for name in ("cos", "sin"))
        yield from zip([(), (cos,), (sin,)], rotation_parts(gate.axis), strict=True)
    else:
        yield (), constant_matrix(gate)
