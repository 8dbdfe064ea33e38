"""Traces a quantum function on one sample, into a circuit and the program for its numbers."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, Self

import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from qkzoo.quantum.channels import readout_errors, with_noise
from qkzoo.quantum.circuit import (
    Circuit,
    Gate,
    Rotation,
    UncompilableError,
    VariableChannel,
    as_channel,
    columns_of,
)
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.lowering import Lowering
from qkzoo.quantum.measurements import read_measurements
from qkzoo.quantum.noise import Noise
from qkzoo.quantum.readout import Readout
from qkzoo.quantum.recorder import Recorder
from qkzoo.quantum.source import Layout, Source
from qkzoo.quantum.values import Values

_patching = RLock()


@dataclass(frozen=True)
class Signature:
    """What a trace depends on, besides the function and the noise."""

    features: int
    weights: tuple[tuple[str, tuple[int, ...]], ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, rows: Tensor, weights: Mapping[str, Tensor]) -> Self:
        shapes = tuple((name, tuple(map(int, weight.shape))) for name, weight in weights.items())
        return cls(int(rows.shape[1]), shapes, rows.dtype)

    def example(self, seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Return one sample and weights, inside (0, 1), where most functions are defined."""
        random = np.random.default_rng(seed)

        def draw(*shape: int) -> Tensor:
            return torch.tensor(random.uniform(0.1, 0.9, shape), dtype=self.dtype, device="cpu")

        return draw(self.features), {name: draw(*shape) for name, shape in self.weights}


@dataclass(frozen=True)
class Trace:
    circuit: Circuit
    values: Values
    readout: Readout
    layout: Layout
    messages: tuple[str, ...]  # for the conditions of ``values``
    mixed: Constant | None  # the engine's columns for a fully mixed state, if dropout needs them
    captured: list[tuple[weakref.ref[Tensor], int]]  # tensors from outside, and their versions

    @property
    def is_stale(self) -> bool:
        """Whether a tensor that the function closes over has changed since."""
        return any(
            (tensor := reference()) is None or tensor._version != seen or tensor.requires_grad
            for reference, seen in self.captured
        )


def trace(source: Source, signature: Signature, noise: Noise) -> Trace:
    """Compile, and check the result against a second run of the function on other numbers."""
    source.check_device()
    with eager():
        shape = sample_shape(source, signature)
        try:
            first, recorder, _ = _record(source, signature, shape, noise, seed=0)
            second, again, samples = _record(source, signature, shape, noise, seed=1)
            inputs, weights = signature.example(seed=1)
            batched, shared, *_ = first.values(inputs[None], list(weights.values()))
        except (UncompilableError, ValueError, MemoryError):
            raise
        except Exception as error:  # PennyLane gets its turn, and raises if it cannot run it either
            raise UncompilableError(f"cannot be traced ({_first_line(error)})") from error
        if first.circuit != second.circuit:
            raise UncompilableError("changes from one call to the next")
        columns = torch.cat([batched[0], shared]).tolist()
        computed = [columns[column] * scale + offset for _, column, scale, offset in samples]
        if not np.allclose(computed, [s[0] for s in samples], 1e-3, 1e-4, equal_nan=True):
            raise UncompilableError("computes an angle in a way that cannot be traced")
        # A tensor that both runs used was not made by the function.
        outside = [
            t for key, t in recorder.constant_tensors.items() if key in again.constant_tensors
        ]
        return replace(first, captured=[(weakref.ref(t), t._version) for t in outside])


def sample_shape(source: Source, signature: Signature) -> tuple[int, ...]:
    """Return (features,), or (1, features) for a function that insists on a batch axis."""
    errors = []
    for shape in [(signature.features,), (1, signature.features)]:
        inputs, weights = signature.example(seed=0)
        recorder = Recorder(inputs, list(weights.values()))
        try:
            with _as_tracers(recorder), recorder:
                source.tape(inputs.view(shape), weights)
        except Exception as error:
            errors.append(error)
        else:
            return shape
    raise ValueError(
        f"the circuit fails on inputs of {signature.features} features: {_first_line(errors[0])}"
    ) from errors[0]


def is_static(source: Source, signature: Signature, shape: tuple[int, ...]) -> bool:
    """Whether the function builds the same gates for every sample."""
    inputs, weights = signature.example(seed=0)
    recorder = Recorder(inputs, list(weights.values()))
    try:
        with _as_tracers(recorder), recorder.recording():
            source.tape(inputs.view(shape), weights)
    except UncompilableError:
        return False
    return True


@contextmanager
def eager() -> Iterator[None]:
    """Leave whatever the caller is doing to torch: the first call may come from anywhere."""
    with (
        _disable_current_modes(),
        torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        qml.QueuingManager.stop_recording(),
    ):
        yield


def _record(
    source: Source, signature: Signature, shape: tuple[int, ...], noise: Noise, seed: int
) -> tuple[Trace, Recorder, list[tuple[float, int, float, float]]]:
    """Return the trace, and each angle that was seen: its value, column, scale and offset."""
    inputs, weights = signature.example(seed)
    recorder = Recorder(inputs, list(weights.values()))
    with _as_tracers(recorder), recorder.recording():
        tape, layout = _single_tape(source, inputs.view(shape), weights)
        labels = source.wires(tape)
        lowering = Lowering(recorder, {label: number for number, label in enumerate(labels)})
        readout, rotations = read_measurements(tape, lowering.wires)
        for op in with_noise(tape.operations, labels, noise) + rotations:
            lowering.add(op)
        state = lowering.amplitudes()
    amplitudes = np.empty(0, int) if state is None else recorder.ids(state)
    conditions = [
        np.concatenate([recorder.ids(condition).ravel() for condition in group])
        for group in lowering.conditions.values()
    ]
    angles = np.array([c for gate in lowering.gates for c in columns_of(gate)], int)
    values = Values(recorder, angles, amplitudes, conditions)
    gates = [_renumbered(gate, values.columns) for gate in lowering.gates]
    errors = readout_errors(labels, noise)
    for wire, (up, down) in enumerate(errors):
        if up or down:  # in whichever basis the wire is measured
            matrix = np.diag([1, *[1 - up - down] * 3])
            matrix[1:, 0] = down - up
            gates.append(as_channel([wire], matrix))
    measured = readout.words, readout.marginals
    circuit = Circuit(tuple(gates), lowering.prepared, *measured, values.batched, values.shared)
    if not circuit.measured:
        raise UncompilableError("measures nothing but the identity")
    mixed = (
        Constant(readout.of_noise([down - up for up, down in errors])) if noise.dropout else None
    )
    samples = [
        (float(angle), values.columns[number], scale, offset)
        for angle, number, scale, offset in lowering.samples
        if number in values.columns
    ]
    return (
        Trace(circuit, values, readout, layout, tuple(lowering.conditions), mixed, []),
        recorder,
        samples,
    )


def _single_tape(
    source: Source, inputs: Tensor, weights: Mapping[str, Tensor]
) -> tuple[Any, Layout]:
    tape, layout = source.tape(inputs, weights)
    tapes, finish = source.transformed(tape)
    marker = tuple(object() for _ in tape.measurements)
    if len(tapes) != 1 or not _returns(finish, marker if len(marker) > 1 else marker[0]):
        raise UncompilableError("has a transform that splits it or changes its results")
    return tapes[0], layout


def _returns(finish: Callable[..., Any], marker: object) -> bool:
    try:
        return finish([marker]) is marker
    except (TypeError, ValueError, AttributeError):
        return False


def _renumbered(gate: Gate, columns: dict[int, int]) -> Gate:
    if isinstance(gate, Rotation) and gate.column is not None:
        return replace(gate, column=columns[gate.column])
    if isinstance(gate, VariableChannel):
        return replace(gate, columns=tuple(columns[number] for number in gate.columns))
    return gate


@contextmanager
def _as_tracers(recorder: Recorder) -> Iterator[None]:
    """Have PennyLane treat recorded tensors as it does JAX's tracers, and not branch on them.

    It offers no hook for this. Any other value, in any thread, gets the usual answer.
    """
    with _patching:
        usual = qml.math.is_abstract
        qml.math.is_abstract = lambda x, like=None: recorder.is_tracer(x) or usual(x, like)
        try:
            yield
        finally:
            qml.math.is_abstract = usual


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
