"""Lowers PennyLane's operations to rotations, CNOTs and channels, by their own definitions."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qkzoo.quantum.circuit import (
    CNOT,
    NEGLIGIBLE,
    PAULIS,
    Array,
    Gate,
    Rotation,
    UncompilableError,
    VariableChannel,
    Word,
    X,
    Y,
    Z,
    as_channel,
    pauli_rotation,
    transfer_matrix,
)
from qkzoo.quantum.compiler.recorder import ArithmeticRecorder
from qkzoo.quantum.compiler.values import as_line

_AXES = {qml.RX: X, qml.RY: Y, qml.RZ: Z}
_IDLE = (qml.Barrier, qml.Identity, qml.Snapshot, qml.WireCut)
_WIDEST_CHANNEL = 4
_WIDEST_UNITARY = 5  # It becomes 4^wires gates, so beyond this PennyLane's one matmul is faster.
_NORM_TOLERANCE = 1e-4


class Lowering:
    """Collects a circuit while its recorder runs. A gate's columns are still the recorder's ids."""

    def __init__(self, recorder: ArithmeticRecorder, wires: dict[Any, int]) -> None:
        self.recorder, self.wires = recorder, wires
        self.gates: list[Gate] = []
        self.prepared: tuple[int, ...] = ()
        self.conditions: dict[str, list[Tensor]] = {}  # by the message for when one is false
        self.samples: list[tuple[Tensor, int, float, float]] = []  # value, id, scale, offset
        self._state: Tensor | None = None  # the product of the prepared states that vary
        self._fixed: list[tuple[tuple[int, ...], Array]] = []
        self._touched: set[int] = set()
        self._known: dict[int, tuple[Any, list[Gate]]] = {}  # noise models repeat their objects

    def add(self, op: Any) -> None:
        if isinstance(op, qml.StatePrep) and self._touched.isdisjoint(self._numbers(op.wires)):
            self._prepare(op)
            return
        if id(op) not in self._known:
            self._known[id(op)] = op, list(self._lower(op, ()))
        gates = self._known[id(op)][1]
        self.gates += gates
        self._touched.update(*(gate.wires for gate in gates))

    def amplitudes(self) -> Tensor | None:
        """Finish the prepared state, and return its real parts, then any imaginary parts."""
        if not self._fixed:
            return self._state
        fixed: Array = np.ones(1)
        for wires, vector in self._fixed:
            self.prepared, fixed = self.prepared + wires, np.kron(fixed, vector)
        parts = [fixed.real, fixed.imag] if fixed.imag.any() else [fixed.real]
        state = torch.ones(1, dtype=torch.float64) if self._state is None else self._state
        return torch.cat([(state[:, None] * torch.tensor(part)).flatten() for part in parts])

    def _lower(self, op: Any, controls: tuple[int, ...]) -> Iterator[Gate]:
        if type(op) in _AXES:
            word = ((self.wires[op.wires[0]], _AXES[type(op)]),)
            yield from self._turn(word, op.data[0], 1.0, controls)
        elif isinstance(op, qml.operation.Channel) and not controls:
            yield self._channel(op)
        elif isinstance(op, qml.BasisState) and self._varies(op):
            bits = op.data[0]
            for given in (bits, *self.recorder.truncated):
                self._require(given * (given - 1) == 0, f"{op.name} takes only zeros and ones")
            self.recorder.truncated.clear()
            for wire, bit in zip(self._numbers(op.wires), bits, strict=True):
                yield from self._turn(((wire, X),), bit, np.pi, controls)
                yield from self._turn((), bit, -np.pi, controls)  # X = i RX(pi)
        elif isinstance(op, qml.ops.Controlled):
            added = self._numbers(op.control_wires)
            zeros = [wire for wire, one in zip(added, op.control_values, strict=True) if not one]
            yield from (Rotation(X, wire, np.pi) for wire in zeros)
            if isinstance(op.base, qml.X) and len(controls + added) == 1:
                yield CNOT(added[0], self.wires[op.base.wires[0]])
            else:
                yield from self._lower(op.base, controls + added)
            yield from (Rotation(X, wire, np.pi) for wire in zeros)
        elif isinstance(op, qml.GlobalPhase):
            yield from self._turn((), op.data[0], 2.0, controls)
        elif not isinstance(op, _IDLE):
            yield from self._by_definition(op, controls)

    def _by_definition(self, op: Any, controls: tuple[int, ...]) -> Iterator[Gate]:
        if op.batch_size not in (None, 1):
            raise UncompilableError(f"gives {op.name} {op.batch_size} sets of parameters at once")
        if isinstance(op, qml.QubitUnitary) and len(op.wires) > _WIDEST_UNITARY:
            raise UncompilableError(f"applies a dense matrix on more than {_WIDEST_UNITARY} wires")
        if len(op.wires) == 1 and op.has_matrix and not self._varies(op):
            entries = tuple(self._constant(op.matrix(), op).ravel().tolist())
            rotations, phase = _as_rotations(op.name, entries)
            wire = self.wires[op.wires[0]]
            yield from (Rotation(axis, wire, angle, None, controls) for axis, angle in rotations)
            yield from self._turn((), phase, -2.0, controls)
        elif generator := self._commuting_generator(op):
            for word, coefficient in generator.items():
                yield from self._turn(word, op.data[0], -2 * coefficient, controls)
        elif op.has_decomposition:
            for part in op.decomposition():
                yield from self._lower(part, controls)
        elif op.has_matrix and not isinstance(op, qml.QubitUnitary):
            yield from self._lower(qml.QubitUnitary(op.matrix(), op.wires), controls)
        else:
            raise UncompilableError(f"applies {op.name}, which has no decomposition")

    def _commuting_generator(self, op: Any) -> dict[Word, float] | None:
        """Return G as Pauli words, if the operation is exp(i angle G) and they commute."""
        if isinstance(op, qml.ops.Evolution):  # whose own generator() branches on the angle
            sentence = (-1 * op.base).pauli_rep
        elif len(op.data) == 1 and not isinstance(op, qml.ops.Exp) and op.has_generator:
            sentence = op.generator().pauli_rep
        else:
            return None
        if sentence is None or not all(a.commutes_with(b) for a, b in combinations(sentence, 2)):
            return None
        terms = {word: complex(self._constant(c, op)) for word, c in sentence.items()}
        if any(abs(coefficient.imag) > NEGLIGIBLE for coefficient in terms.values()):
            return None
        return {as_word(word, self.wires): value.real for word, value in terms.items()}

    def _turn(
        self, word: Word, angle: Any, scale: float, controls: tuple[int, ...]
    ) -> Iterator[Gate]:
        """Yield exp(-i scale angle word / 2). Under controls, even the identity is a gate."""
        if not word:
            for count, wire in enumerate(reversed(controls), start=1):
                yield from self._turn(((wire, Z),), angle, -scale / 2**count, controls[:-count])
            return
        if math.prod(np.shape(angle)) != 1:
            raise UncompilableError(f"gives one gate angles of shape {tuple(np.shape(angle))}")
        rotation = Rotation(Z, 0, 0.0, None, controls)
        if self.recorder.is_traced(angle):
            number, slope, offset = as_line(self.recorder, self.recorder.ids(angle).item())
            self.samples.append((angle, number, slope, offset))
            if slope * scale:
                yield from pauli_rotation(
                    word, replace(rotation, scale=slope * scale, column=number)
                )
        else:
            offset = qml.math.toarray(angle).item()
        if isinstance(offset, complex) and offset.imag:
            raise UncompilableError("computes with complex numbers")
        if offset * scale:
            yield from pauli_rotation(word, replace(rotation, scale=offset.real * scale))

    def _channel(self, op: Any) -> Gate:
        wires = self._numbers(op.wires)
        if len(wires) > _WIDEST_CHANNEL:
            raise UncompilableError(f"has a channel on more than {_WIDEST_CHANNEL} wires")
        if not self._varies(op):
            exact = [self._constant(value, op) * np.float64(1) for value in op.data]
            kraus = op.compute_kraus_matrices(*exact, **op.hyperparameters)
            return as_channel(wires, transfer_matrix(kraus))
        if len(op.data) > 1 or len(wires) > 1 or op.data[0].numel() > 1:
            raise UncompilableError(f"gives {op.name} parameters that are not constant")
        # The channels of one probability are all A + B p + C sqrt(1 - p).
        points = np.array([0.1, 0.3, 0.6, 0.9])
        basis = np.stack([np.ones(4), points, np.sqrt(1 - points)], axis=1)
        matrices = [
            transfer_matrix(op.compute_kraus_matrices(p, **op.hyperparameters)) for p in points
        ]
        parts, error, *_ = np.linalg.lstsq(basis, np.reshape(matrices, (4, 16)))
        if error.max() > NEGLIGIBLE**1.5:
            raise UncompilableError(f"gives {op.name} a parameter that is not constant")
        p, (a, b, c) = op.data[0].reshape(1), torch.tensor(parts.round(10))
        self._require((p >= 0) & (p <= 1), f"{op.name} takes a probability from 0 to 1")
        matrix = a + b * p + c * torch.sqrt(1 - p) if c.any() else a + b * p
        return VariableChannel(wires[0], tuple(self.recorder.ids(matrix).tolist()))

    def _prepare(self, op: Any) -> None:
        wires, state = self._numbers(op.wires), op.data[0]
        if op.batch_size not in (None, 1):
            raise UncompilableError(f"gives {op.name} {op.batch_size} states at once")
        self._touched.update(wires)
        if not self._varies(op):
            self._fixed.append(
                (wires, np.ravel(state.toarray() if op.is_sparse else self._constant(state, op)))
            )
            return
        state = state.flatten()
        options = op.hyperparameters
        if options["normalize"] or options["pad_with"] is not None:
            self._require(state[:1] <= 2, f"{op.name} cannot normalise zeros or NaN")
        else:
            message = f"{op.name} takes a vector of norm 1; pass it normalize=True"
            self._require((torch.linalg.norm(state) - 1).abs() <= _NORM_TOLERANCE, message)
        self.prepared += wires
        self._state = state if self._state is None else (self._state[:, None] * state).flatten()

    def _require(self, condition: Tensor, message: str) -> None:
        self.conditions.setdefault(message, []).append(condition)

    def _varies(self, op: Any) -> bool:
        return any(map(self.recorder.is_traced, op.data))

    def _constant(self, value: Any, op: Any) -> Array:
        if self.recorder.is_traced(value):
            raise UncompilableError(f"builds {op.name} from inputs or weights")
        return np.asarray(qml.math.toarray(value))

    def _numbers(self, wires: Any) -> tuple[int, ...]:
        return tuple(self.wires[wire] for wire in wires)


def as_word(word: Any, wires: dict[Any, int]) -> Word:
    """Convert PennyLane's PauliWord."""
    return tuple(sorted((wires[wire], "IXYZ".index(letter)) for wire, letter in word.items()))


@lru_cache(maxsize=256)
def _as_rotations(name: str, entries: tuple[complex, ...]) -> tuple[list[tuple[int, float]], float]:
    """Return a 2 x 2 matrix as (axis, angle) in time order, and the phase that is left over."""
    matrix = np.reshape(entries, (2, 2))
    if not np.allclose(matrix @ matrix.conj().T, np.eye(2), atol=1e-6):
        raise UncompilableError(f"applies {name}, which is not unitary")
    phase = float(np.angle(np.linalg.det(matrix)) / 2)
    traces = np.einsum("pij,ji->p", PAULIS, matrix) * np.exp(-1j * phase) / 2
    w, x, y, z = quaternion = np.array([traces[0].real, *-traces[1:].imag])
    axes = [axis for axis in (X, Y, Z) if abs(quaternion[axis]) > NEGLIGIBLE] or [Z]
    if len(axes) == 1:
        angles = [(axes[0], 2 * np.arctan2(quaternion[axes[0]], w))]
    else:
        total, difference = np.arctan2(z, w), np.arctan2(-x, y)
        tilt = 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z))
        angles = [(Z, total - difference), (Y, tilt), (Z, total + difference)]
    return [(axis, float(angle)) for axis, angle in angles if abs(angle) > NEGLIGIBLE], phase
