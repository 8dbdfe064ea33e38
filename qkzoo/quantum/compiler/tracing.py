"""Traces a quantum function on one sample, into a circuit and the program for its numbers."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, Self

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qkzoo._native.torch_internals import without_dispatch_modes, without_transforms
from qkzoo.errors import InputError
from qkzoo.quantum.circuit import (
    Circuit,
    Gate,
    Rotation,
    UncompilableError,
    VariableChannel,
    as_channel,
    columns_of,
)
from qkzoo.quantum.compiler.deferral import deferred
from qkzoo.quantum.compiler.lowering import Lowering
from qkzoo.quantum.compiler.measurements import read_measurements
from qkzoo.quantum.compiler.postprocessing import Postprocessing
from qkzoo.quantum.compiler.reads import Reads
from qkzoo.quantum.compiler.recorder import ArithmeticRecorder
from qkzoo.quantum.compiler.source import Layout, Source
from qkzoo.quantum.compiler.values import Values
from qkzoo.quantum.constant import Constant
from qkzoo.quantum.memory import CPU, require_memory
from qkzoo.quantum.noise.channels import readout_errors, with_noise
from qkzoo.quantum.noise.model import Noise

_TRACING_BYTES = 200  # for each number, in an amplitude embedding
_patching = RLock()


@dataclass(frozen=True)
class Signature:
    """What a trace depends on, besides the function and the noise."""

    features: int
    weights: tuple[tuple[str, tuple[int, ...]], ...]
    dtype: torch.dtype
    has_shots: bool = False

    @classmethod
    def of(cls, rows: Tensor, weights: Mapping[str, Tensor], has_shots: bool = False) -> Self:
        shapes = tuple((name, tuple(map(int, weight.shape))) for name, weight in weights.items())
        return cls(int(rows.shape[1]), shapes, rows.dtype, has_shots)

    def example(self, seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Return one sample and weights, inside (0, 1), where most functions are defined."""
        numbers = self.features + sum(math.prod(shape) for _, shape in self.weights)
        what = f"tracing {numbers} features and weights"
        require_memory(numbers * _TRACING_BYTES, CPU, what, "use fewer")
        random = np.random.default_rng(seed)

        def draw(*shape: int) -> Tensor:
            return torch.tensor(random.uniform(0.1, 0.9, shape), dtype=self.dtype, device="cpu")

        return draw(self.features), {name: draw(*shape) for name, shape in self.weights}


@dataclass(frozen=True)
class Trace:
    circuit: Circuit
    values: Values
    postprocessing: Postprocessing
    layout: Layout
    messages: tuple[str, ...]  # for the conditions, which are the first extras of ``values``
    mixed: Constant | None  # the engine's columns for a fully mixed state, if dropout needs them
    captured: list[Tensor]  # the tensors that the function did not make itself


_Record = tuple[Trace, ArithmeticRecorder, list[tuple[float, int, float, float]]]


def trace(source: Source, signature: Signature, shape: tuple[int, ...], noise: Noise) -> Trace:
    """Compile, and check the result against a second run of the function on other numbers."""
    source.check_compilable()
    with eager():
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
        return replace(first, captured=outside)


def first_rehearsal(source: Source, signature: Signature) -> tuple[tuple[int, ...], Any]:
    """Return a sample's shape and the first example's tape.

    The shape is (features,), or (1, features) for a function that insists on a batch axis.
    """
    errors = []
    for shape in [(signature.features,), (1, signature.features)]:
        inputs, weights = signature.example(seed=0)
        try:
            tape, _ = rehearse(source, inputs.view(shape), weights)
        except MemoryError as error:
            raise MemoryError(
                "the circuit runs out of memory as it is built; use fewer wires"
            ) from error
        except Exception as error:
            errors.append(error)
        else:
            return shape, tape
    if _runs_unrecorded(source, signature):  # Then the fault is the recorder's.
        raise errors[0]
    raise InputError(
        f"the circuit fails on inputs of {signature.features} features: {_first_line(errors[0])}"
    ) from errors[0]


def _runs_unrecorded(source: Source, signature: Signature) -> bool:
    try:
        source.tape(*signature.example(seed=0))
    except Exception:  # The user's function may fail in any way.
        return False
    return True


def observe(source: Source, signature: Signature) -> tuple[Reads, tuple[int, ...], Any]:
    """Run the function and its transforms. Return what they read, a sample's shape and the tape."""
    reads, imported = Reads(), len(sys.modules)
    with _patching, reads.observing():
        shape, tape = first_rehearsal(source, signature)
        with suppress(Exception):  # A transform that cannot be traced still runs on PennyLane.
            source.transformed(tape)
    reads.note(source.qnode, "func", "device", "diff_method")
    # The code that imports a module for the first time is no part of the circuit.
    return (reads, shape, tape) if len(sys.modules) == imported else observe(source, signature)


@contextmanager
def eager() -> Iterator[None]:
    """Leave whatever the caller is doing to torch: the first call may come from anywhere."""
    with (
        without_dispatch_modes(),
        without_transforms(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        qml.QueuingManager.stop_recording(),
    ):
        yield


def rehearse(source: Source, inputs: Tensor, weights: Mapping[str, Tensor]) -> tuple[Any, bool]:
    """Return the tape for made-up numbers, and whether all numbers would give the same gates."""
    recorder = ArithmeticRecorder(inputs, list(weights.values()))
    with _as_tracers(recorder), recorder.recording():
        tape, _ = source.tape(inputs, weights)
    return tape, recorder.problem is None


def _record(
    source: Source, signature: Signature, shape: tuple[int, ...], noise: Noise, seed: int
) -> _Record:
    """Return the trace, and each angle that was seen: its value, column, scale and offset."""
    inputs, weights = signature.example(seed)
    recorder = ArithmeticRecorder(inputs, list(weights.values()))
    with _as_tracers(recorder), recorder.recording(), recorder.checked():
        tape, layout = _single_tape(source, inputs.view(shape), weights)
        labels = source.wires(tape)
        operations = deferred(tape.copy(operations=with_noise(tape.operations, labels, noise)))
        wires = dict.fromkeys([*labels, *(wire for op in operations for wire in op.wires)])
        lowering = Lowering(recorder, {label: number for number, label in enumerate(wires)})
        postprocessing, rotations = read_measurements(tape, lowering.wires, signature.has_shots)
        for op in operations + rotations:
            lowering.add(op)
        state = lowering.amplitudes()
    amplitudes = np.empty(0, int) if state is None else recorder.ids(state)
    extras = [
        np.concatenate([recorder.ids(tensor).ravel() for tensor in group])
        for group in filter(None, [*lowering.conditions.values(), postprocessing.coefficients])
    ]
    angles = np.array([c for gate in lowering.gates for c in columns_of(gate)], int)
    values = Values(recorder, angles, amplitudes, extras)
    gates = [_renumbered(gate, values.columns) for gate in lowering.gates]
    errors = readout_errors(labels, noise)
    for wire, (up, down) in enumerate(errors):
        if up or down:  # in whichever basis the wire is measured
            matrix = np.diag([1, *[1 - up - down] * 3])
            matrix[1:, 0] = down - up
            gates.append(as_channel([wire], matrix))
    measured = postprocessing.words, postprocessing.marginals
    circuit = Circuit(tuple(gates), lowering.prepared, *measured, values.batched, values.shared)
    if not circuit.measured:
        raise UncompilableError("measures nothing but the identity")
    mixed = Constant(postprocessing.of_noise(errors)) if noise.dropout else None
    samples = [
        (float(angle), values.columns[number], scale, offset)
        for angle, number, scale, offset in lowering.samples
        if number in values.columns
    ]
    layout = layout.for_sizes(postprocessing.sizes)
    traced = Trace(circuit, values, postprocessing, layout, tuple(lowering.conditions), mixed, [])
    return traced, recorder, samples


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
def _as_tracers(recorder: ArithmeticRecorder) -> Iterator[None]:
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
