"""The compiler's form of a circuit: one-qubit rotations, CNOTs and channels on numbered wires.

Pauli letters are numbered I, X, Y, Z = 0, 1, 2, 3. Global phases are dropped.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, reduce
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


@dataclass(frozen=True)
class VariableChannel:
    """A map on one wire, whose transfer matrix is 16 columns of the values, row by row."""

    wire: int
    columns: tuple[int, ...]

    @property
    def wires(self) -> tuple[int, ...]:
        return (self.wire,)


Gate = Rotation | CNOT | Channel | VariableChannel


@dataclass(frozen=True)
class Circuit:
    """Gates, and what is measured: each word's mean, then each marginal's probabilities.

    Gates read their numbers from columns: first ``batched`` that differ by sample, then ``shared``.
    """

    gates: tuple[Gate, ...]
    prepared: tuple[int, ...]  # these wires start from given amplitudes, the others from |0>
    words: tuple[Word, ...]
    marginals: tuple[tuple[int, ...], ...]
    batched: int
    shared: int

    @property
    def measured(self) -> set[int]:
        return {wire for word in self.words for wire, _ in word}.union(*self.marginals)

    @cached_property
    def effective(self) -> list[Gate]:
        """The gates that can affect what is measured."""
        return LightCones(self.gates).of(self.measured)

    @property
    def outputs(self) -> int:
        return len(self.words) + sum(1 << len(wires) for wires in self.marginals)

    def per_sample(self, gates: Iterable[Gate]) -> bool:
        return any(column < self.batched for gate in gates for column in columns_of(gate))


def columns_of(gate: Gate) -> tuple[int, ...]:
    if isinstance(gate, Rotation):
        return () if gate.column is None else (gate.column,)
    return gate.columns if isinstance(gate, VariableChannel) else ()


def as_channel(wires: Iterable[int], matrix: Array) -> Channel:
    rows = np.where(abs(matrix) < NEGLIGIBLE, 0.0, matrix).tolist()
    return Channel(tuple(wires), tuple(map(tuple, rows)))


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
    after = map(transposed, reversed(before))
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


class LightCones:
    """Finds the gates that can affect some wires, in a time that grows with their number alone."""

    def __init__(self, gates: Sequence[Gate]) -> None:
        self.gates = gates
        self._last: dict[int, int] = {}  # each wire's last gate
        self._before: list[list[int]] = []  # each gate's predecessors
        for index, gate in enumerate(gates):
            self._before.append([self._last[wire] for wire in gate.wires if wire in self._last])
            self._last.update(dict.fromkeys(gate.wires, index))

    def of(self, wires: Iterable[int]) -> list[Gate]:
        waiting, kept = [self._last[wire] for wire in wires if wire in self._last], set()
        while waiting:
            if (index := waiting.pop()) not in kept:
                kept.add(index)
                waiting += self._before[index]
        return [self.gates[index] for index in sorted(kept)]


@cache
def pauli_basis(wires: int) -> Array:
    """Return the matrices of all words, (4^wires, 2^wires, 2^wires), the identity first."""
    return np.array([reduce(np.kron, letters) for letters in product(PAULIS, repeat=wires)])


def transfer_matrix(kraus: Iterable[Array]) -> Array:
    """Return R[p, q] = tr(P E(Q)) / 2^n for the map E with these Kraus operators."""
    operators = np.array(list(kraus), dtype=complex)
    size = operators.shape[-1]
    basis = pauli_basis(size.bit_length() - 1).reshape(size**2, -1)
    flat = operators.reshape(len(operators), -1)
    action = (flat.T @ flat.conj()).reshape([size] * 4).swapaxes(1, 2).reshape(size**2, -1)
    matrix: Array = (basis.conj() @ action @ basis.T).real / size
    return matrix


@cache
def rotation_parts(axis: int, spin: bool = False) -> Array:
    """Return A, B and C, where a rotation's transfer matrix is A + B cos(angle) + C sin(angle).

    With ``spin``, the matrix multiplies a unit quaternion, and takes half the angle.
    """
    parts = np.zeros((3, 4, 4))
    parts[0] = np.eye(4)
    planes = [(axis % 3 + 1, (axis + 1) % 3 + 1), (0, axis)]
    for a, b in planes[: 1 + spin]:  # a turns towards b
        parts[:2, [a, b], [a, b]] = [[0], [1]]
        parts[2, [b, a], [a, b]] = 1, -1
    return parts


@lru_cache(maxsize=4096)
def constant_matrix(gate: Gate, spin: bool = False) -> Array:
    """Return the transfer matrix, or the action on quaternions, of a gate without columns."""
    if isinstance(gate, Channel):
        return np.array(gate.rows)
    if isinstance(gate, Rotation):
        fixed, cos, sin = rotation_parts(gate.axis, spin)
        angle = gate.scale / 2 if spin else gate.scale
        matrix = fixed + cos * np.cos(angle) + sin * np.sin(angle)
        return np.where(abs(matrix) < NEGLIGIBLE, 0.0, matrix)
    return transfer_matrix([np.eye(4)[[0, 1, 3, 2]]]).round()


def transposed(gate: Gate) -> Gate:
    """Return the gate's action on observables."""
    if isinstance(gate, Rotation):
        return replace(gate, scale=-gate.scale)
    if isinstance(gate, Channel):
        return replace(gate, rows=tuple(zip(*gate.rows, strict=True)))
    if isinstance(gate, VariableChannel):
        return replace(gate, columns=tuple(c for j in range(4) for c in gate.columns[j::4]))
    return gate
