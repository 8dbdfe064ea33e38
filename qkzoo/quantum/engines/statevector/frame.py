"""Where a state vector's amplitudes lie as gates pass.

CNOTs move no data. They change the frame: which index bits flip with a wire, and which parity
of index bits is the wire's value. A set of rows to visit is then an affine space over GF(2).
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import xor

import numpy as np

from qkzoo._native.vector import LANES
from qkzoo.quantum.circuit import CNOT, Array, Word, X, Z
from qkzoo.quantum.engines.statevector.turns import Turn


class Frame:
    """Where the amplitudes lie as gates pass. An index's lowest ``lane_bits`` are its lane."""

    def __init__(self, wires: Sequence[int], prepared: int, lane_bits: int) -> None:
        self.lane_bits = lane_bits
        self.bits = max(len(wires) - lane_bits, 0)  # of a row's number
        self.flips = {wire: 1 << bit for bit, wire in enumerate(wires)}
        self.reads = dict(self.flips)
        # A basis of the rows that can be non-zero so far. Early gates have few to visit.
        self.support = [1 << bit for bit in range(prepared - lane_bits)]

    def cnot(self, gate: CNOT) -> None:
        self.flips[gate.control] ^= self.flips[gate.target]
        self.reads[gate.target] ^= self.reads[gate.control]

    def split(self, mask: int) -> tuple[int, int]:
        """Return a mask's part in the row number, and its part in the lane number."""
        return divmod(mask, 1 << self.lane_bits)

    def pairs(self, turn: Turn) -> Iterator[tuple[int, list[int], Array]]:
        """Yield affine spaces (origin, basis) that hold one row of each pair that a gate mixes.

        With each come the lanes' signs: 1 where the wire is 0, -1 where it is 1, 0 to stand still.
        """
        flip, _ = self.split(self.flips[turn.wire])
        read, _ = self.split(self.reads[turn.wire])
        basis = self.support = echelon([flip], self.support)
        if flip:
            basis, _ = _halve(basis, read if _odd(read & flip) else flip & -flip)
        spaces = [(0, np.ones(LANES))]
        for wire in (*turn.controls, turn.wire):
            rows, lanes = self.split(self.reads[wire])
            basis, across = _halve(basis, rows)
            if across:
                spaces += [(origin ^ across, signs) for origin, signs in spaces]
            effect = np.array([1, -1] if wire == turn.wire else [0, 1])
            spaces = [
                (origin, signs * effect[lane_parities(lanes) ^ _odd(origin & rows)])
                for origin, signs in spaces
            ]
            spaces = [(origin, signs) for origin, signs in spaces if signs.any()]
        for origin, signs in spaces:
            yield origin, basis, signs

    def phases(self, turn: Turn) -> Iterator[tuple[int, float, int, int]]:
        """Yield a diagonal gate's terms: a column or -1, turns per unit of it, and a parity."""
        read = self.reads[turn.wire]
        for rotation in turn.rotations:
            column = -1 if rotation.column is None else rotation.column
            turns = rotation.scale / (4 * np.pi) / 2 ** len(turn.controls)
            yield column, turns, *self.split(read)
            for control in turn.controls:
                yield column, -turns, *self.split(read ^ self.reads[control])

    def masks(self, word: Word) -> tuple[int, int]:
        """Return the index bits that a word flips, and those whose parity gives its sign."""
        flip = reduce(xor, (self.flips[wire] for wire, letter in word if letter != Z), 0)
        return flip, reduce(xor, (self.reads[wire] for wire, letter in word if letter != X), 0)

    def outcome(self, wires: Sequence[int], index: int) -> int:
        """Return what measuring the wires gives at an index."""
        return reduce(lambda high, wire: 2 * high + _odd(self.reads[wire] & index), wires, 0)


def reduced(vector: int, basis: Sequence[int]) -> int:
    """Return the least vector that differs from this one by a sum from an ``echelon`` basis."""
    for other in reversed(basis):
        vector = min(vector, vector ^ other)
    return vector


def echelon(vectors: Iterable[int], basis: Sequence[int] = ()) -> list[int]:
    """Extend a basis to span the vectors too. Its vectors rise, each with its own highest bit."""
    result = list(basis)
    for vector in vectors:
        if new := reduced(vector, result):
            result = sorted([new, *(min(other, other ^ new) for other in result)])
    return result


def _halve(basis: list[int], mask: int) -> tuple[list[int], int]:
    """Return a basis of the vectors that are even under ``mask``, and an odd vector or 0."""
    across = next((vector for vector in basis if _odd(vector & mask)), 0)
    return [v ^ across if _odd(v & mask) else v for v in basis if v != across], across


def _odd(number: int) -> int:
    return number.bit_count() & 1


def lane_parities(mask: int) -> Array:
    return np.array([_odd(lane & mask) for lane in range(LANES)])
