"""The compiler's form of a circuit: one-qubit rotations, CNOTs and channels on numbered wires.

Pauli letters are numbered I, X, Y, Z = 0, 1, 2, 3. Global phases are dropped.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import combinations, pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Word = tuple[tuple[int, int], ...]  # (wire, letter) of each factor that is not I, by wire

X, Y, Z = 1, 2, 3
PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
NEGLIGIBLE = 1e-13  # rounding error in a constant, such as cos(pi / 2)


class UncompilableError(Exception):
    """The circuit must run on PennyLane. The message says why."""


@dataclass(frozen=True)
class Rotation:
    """exp(-i angle P / 2) on ``wire``, applied where every control is 1.

    The angle is ``scale`` times a column of the circuit's values, or ``scale`` alone.
    """

    axis: int
    wire: int
    scale: float
    column: int | None = None
    controls: tuple[int, ...] = ()

    @property
    def wires(self) -> tuple[int, ...]:
        return (*self.controls, self.wire)


@dataclass(frozen=True)
class CNOT:
    control: int
    target: int

    @property
    def wires(self) -> tuple[int, ...]:
        return (self.control, self.target)


@dataclass(frozen=True)
class Channel:
    """A constant map, as the rows of its Pauli transfer matrix."""

    wires: tuple[int, ...]
    rows: tuple[tuple[float, ...], ...]


Gate = Rotation | CNOT | Channel


def pauli_rotation(word: Word, rotation: Rotation) -> list[Gate]:
    """Turn about a word, by the angle and under the controls of ``rotation``."""
    wires, letters = zip(*word, strict=True)
    before: list[Gate]
    if len(word) == 1:
        return [replace(rotation, axis=letters[0], wire=wires[0])]
    if set(letters) == {X}:
        axis, before = X, [CNOT(b, a) for a, b in pairwise(wires)]
    else:
        onto_z = {X: (Y, -np.pi / 2), Y: (X, np.pi / 2)}
        axis = Z
        before = [Rotation(onto_z[p][0], wire, onto_z[p][1]) for wire, p in word if p != Z]
        before += [CNOT(a, b) for a, b in pairwise(wires)]
    after = [replace(g, scale=-g.scale) if isinstance(g, Rotation) else g for g in before[::-1]]
    return [*before, replace(rotation, axis=axis, wire=wires[-1]), *after]


def without_controls(gates: Iterable[Gate]) -> Iterator[Gate]:
    """Write each controlled rotation as rotations about commuting words: |1><1| = (I - Z) / 2."""
    for gate in gates:
        if not isinstance(gate, Rotation) or not gate.controls:
            yield gate
            continue
        for size in range(len(gate.controls) + 1):
            scale = gate.scale * (-1) ** size / 2 ** len(gate.controls)
            for subset in combinations(gate.controls, size):
                word = (*((wire, Z) for wire in subset), (gate.wire, gate.axis))
                yield from pauli_rotation(word, replace(gate, scale=scale, controls=()))


def light_cone(gates: Sequence[Gate], wires: Iterable[int]) -> list[Gate]:
    """Keep the gates that can affect a measurement of ``wires``."""
    reached, kept = set(wires), []
    for gate in reversed(gates):
        if not reached.isdisjoint(gate.wires):
            reached.update(gate.wires)
            kept.append(gate)
    return kept[::-1]


def transfer_matrix(kraus: Iterable[Array]) -> Array:
    """Return R[p, q] = tr(P E(Q)) / 2^n for the map E with these Kraus operators."""
    operators = np.array(list(kraus), dtype=complex)
    size = operators.shape[-1]
    basis = np.array([reduce(np.kron, p) for p in product(PAULIS, repeat=size.bit_length() - 1)])
    images = sum(k @ basis @ k.conj().T for k in operators)
    matrix: Array = np.einsum("pij,qji->pq", basis, images).real / size
    return np.where(abs(matrix) < NEGLIGIBLE, 0.0, matrix)


@cache
def rotation_parts(axis: int) -> Array:
    """Return A, B and C, where a rotation's transfer matrix is A + B cos(angle) + C sin(angle)."""
    a, b = axis % 3 + 1, (axis + 1) % 3 + 1  # the rotation turns a towards b
    parts = np.zeros((3, 4, 4))
    parts[0, [0, axis], [0, axis]] = parts[1, [a, b], [a, b]] = 1
    parts[2, [b, a], [a, b]] = 1, -1
    return parts


def constant_transfer(gate: Gate) -> Array:
    """Return the transfer matrix of a gate that has no column and no controls."""
    if isinstance(gate, Rotation):
        matrix = np.tensordot(
            [1, np.cos(gate.scale), np.sin(gate.scale)], rotation_parts(gate.axis), 1
        )
        return np.where(abs(matrix) < NEGLIGIBLE, 0.0, matrix)
    return _CNOT if isinstance(gate, CNOT) else np.array(gate.rows)


_CNOT = transfer_matrix([np.eye(4)[[0, 1, 3, 2]]])
