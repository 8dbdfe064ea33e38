"""Finds how many inputs a quantum function takes, and whether it takes them as amplitudes.

A function does not declare either, so it is run on made-up numbers.
"""

import traceback
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.quantum.compiler.batching import parameters_of
from qkzoo.quantum.compiler.randomness import GLOBAL_GENERATORS, rewound
from qkzoo.quantum.compiler.source import Source
from qkzoo.quantum.compiler.tracing import Signature, eager, first_rehearsal, rehearse
from qkzoo.quantum.layer import QuantumLayer

_USUAL_LENGTHS = (*range(1, 65), *(2**wires for wires in range(7, 13)))
_STATE_PREPARATIONS = (qml.StatePrep, qml.MottonenStatePreparation)


@dataclass(frozen=True)
class Encoding:
    """How a circuit takes its inputs."""

    length: int
    read: int  # It ignores the inputs from this position on.
    amplitude_wires: int  # of the widest state that is prepared from them; 0 if there is none


def find_encoding(layer: QuantumLayer, available: int) -> Encoding:
    """Choose the most inputs, up to ``available``, that the circuit runs on and reads.

    A circuit that needs more gets the fewest that it runs on.
    """
    with eager(), rewound(GLOBAL_GENERATORS):
        longest = _longest_trial(layer, available).encoding()
        if 0 < longest.read < longest.length and _runs(layer, longest.read):
            return _Trial(layer, longest.read).encoding()
        return longest


def encoding_at(layer: QuantumLayer, length: int) -> Encoding:
    """Return the encoding of this many inputs, or raise if the circuit fails on them."""
    with eager(), rewound(GLOBAL_GENERATORS):
        return _Trial(layer, length).encoding()


def signature_of(layer: QuantumLayer, length: int) -> Signature:
    return Signature.of(torch.empty(1, length, dtype=torch.float32), layer.qnode_weights)


class _Trial:
    """A circuit's tape on some number of made-up inputs. It raises if there is none."""

    def __init__(self, layer: QuantumLayer, length: int) -> None:
        self.source, self.length = Source(layer.qnode), length
        signature = signature_of(layer, length)
        self.shape, self.tape = first_rehearsal(self.source, signature)
        if self.tape.batch_size not in (None, 1):
            raise InputError(
                f"the circuit gives a gate {self.tape.batch_size} angles at once on inputs of "
                f"{length} features; give each gate one, such as inputs[..., 0]"
            )
        self.inputs, self.weights = signature.example(seed=0)

    def encoding(self) -> Encoding:
        other = self._tape_of(self.inputs.square())
        widths = (
            len(op.wires)
            for op, changed in zip(self.tape.operations, other.operations, strict=False)
            if isinstance(op, _STATE_PREPARATIONS)
            and _differ(qml.math.unwrap(op.data), qml.math.unwrap(changed.data))
        )
        return Encoding(self.length, self._count_read(), max(widths, default=0))

    def _count_read(self) -> int:
        if self._reads_from(self.length - 1):
            return self.length
        return bisect_left(range(self.length - 1), True, key=lambda at: not self._reads_from(at))

    def _reads_from(self, start: int) -> bool:
        """Whether the tape changes with the inputs from ``start`` on, as they rise or fall."""
        for step in (2, -2):
            inputs = self.inputs.clone()
            inputs[start:] += step
            try:
                other = self._tape_of(inputs)
            except Exception:  # It has looked at a value, and refused it.
                return True
            if _gates(other) != _gates(self.tape):
                return True
            if _differ(parameters_of(other), parameters_of(self.tape)):
                return True
        return False

    def _tape_of(self, inputs: Tensor) -> Any:
        return rehearse(self.source, inputs.view(self.shape), self.weights)[0]


def _longest_trial(layer: QuantumLayer, available: int) -> _Trial:
    fewer = [length for length in reversed(_USUAL_LENGTHS) if length < available]
    more = [length for length in _USUAL_LENGTHS if length > available]
    errors, refused = [], available
    for length in (available, *fewer, *more):
        try:
            trial = _Trial(layer, length)
        except InputError as error:
            errors.append(error)
            refused = length
            continue
        between = range(length + 1, refused)  # the lengths that were skipped
        extra = bisect_left(between, True, key=lambda longer: not _runs(layer, longer))
        return _Trial(layer, length + extra) if extra else trial
    # Most lengths fail at the embedding. The one that came furthest shows the real mistake.
    raise max(errors, key=_lines_reached)


def _runs(layer: QuantumLayer, length: int) -> bool:
    try:
        _Trial(layer, length)
    except InputError:
        return False
    return True


def _lines_reached(error: Exception) -> tuple[bool, list[int]]:
    cause = error.__cause__
    has_returned = cause is None or isinstance(cause, InputError)
    return has_returned, [line for _, line in traceback.walk_tb((cause or error).__traceback__)]


def _gates(tape: Any) -> list[tuple[str, Any]]:
    return [(op.name, op.wires) for op in tape.operations]


def _differ(ours: Any, theirs: Any) -> bool:
    return len(ours) != len(theirs) or not all(
        np.array_equal(a, b, equal_nan=True) for a, b in zip(ours, theirs, strict=True)
    )
