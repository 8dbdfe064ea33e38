"""Writes a noise model into PennyLane operations, for the compiler and for devices alike."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

import numpy as np
import pennylane as qml

from qkzoo.errors import InputError
from qkzoo.quantum.noise.calibration import Calibration
from qkzoo.quantum.noise.model import Channels, Noise

_NOT_GATES = (
    qml.Barrier,
    qml.GlobalPhase,
    qml.Snapshot,
    qml.WireCut,
    qml.operation.Channel,
    qml.ops.MidMeasure,
)


def expanded(operations: Iterable[Any]) -> Iterator[Any]:
    """Replace templates and products by their gates. A prepared state counts as one gate."""
    for op in operations:
        core = op
        while isinstance(core, qml.ops.op_math.SymbolicOp):
            core = core.base
        template = type(core).__module__.startswith("pennylane.templates")
        composite = template or isinstance(core, qml.ops.Prod | qml.ops.ChangeOpBasis)
        if composite and op.has_decomposition and not isinstance(op, qml.operation.StatePrepBase):
            yield from expanded(op.decomposition())
        else:
            yield op


def with_noise(operations: list[Any], wires: list[Any], noise: Noise) -> list[Any]:
    """Return the operations with the model's channels between them."""
    if not noise.has_channels:
        return operations

    @cache
    def channels(kinds: Channels, wire: Any) -> list[Any]:
        return [getattr(qml, name)(rate, wires=[wire]) for name, rate in kinds]

    run = _on_device(noise.device, qubits_of(wires)) if noise.device else lambda op: [op]
    result: list[Any] = []
    for layer, complete in split_layers(list(expanded(operations))):
        for op in layer:
            result += run(op)
            if not isinstance(op, _NOT_GATES):
                kinds = noise.gate + (noise.entangler if _entangles(op) else ())
                result += [channel for wire in op.wires for channel in channels(kinds, wire)]
        if complete:
            result += [channel for wire in wires for channel in channels(noise.layer, wire)]
    return result


def qubits_of(wires: list[Any]) -> dict[Any, int]:
    """Place the wires on a line: by their labels if those are all integers, else in order."""
    numbered = all(isinstance(wire, Integral) for wire in wires)
    return {wire: int(wire) if numbered else place for place, wire in enumerate(wires)}


def readout_errors(wires: list[Any], noise: Noise) -> list[tuple[float, float]]:
    """Return P(1 given 0) and P(0 given 1) for each wire."""
    device = noise.device
    return [device.readout(qubit) if device else (0, 0) for qubit in qubits_of(wires).values()]


def split_layers(operations: list[Any]) -> Iterator[tuple[list[Any], bool]]:
    """Cut at each Barrier. Without any, cut after each entangling stretch and at the end."""
    marked = any(isinstance(op, qml.Barrier) for op in operations)
    layer: list[Any] = []
    entangling = False
    for op in operations:
        if not marked and not isinstance(op, _NOT_GATES):
            if entangling and not _entangles(op):
                yield layer, True
                layer = []
            entangling = _entangles(op)
        layer.append(op)
        if isinstance(op, qml.Barrier):
            yield layer, True
            layer = []
    yield layer, not marked


def _entangles(op: Any) -> bool:
    return len(op.wires) > 1 and not isinstance(op, qml.operation.StatePrepBase)


def _on_device(device: Calibration, qubits: dict[Any, int]) -> Callable[[Any], list[Any]]:
    """Return a function that writes a gate as the device runs it: RZ, noisy SX, X and CNOT."""

    def pulse(gate: Any, *wires: Any) -> list[Any]:
        return _pulse(device, gate, wires, tuple(qubits[wire] for wire in wires))

    @cache
    def turn(angle: float, wire: Any) -> list[Any]:
        return [qml.RZ(angle, [wire])] if angle else []

    def run(op: Any) -> list[Any]:
        free = qml.RZ | qml.PhaseShift | qml.Z | qml.S | qml.T | qml.operation.StatePrepBase
        if isinstance(op, (free, *_NOT_GATES)):
            return [op]
        if isinstance(op, qml.CNOT | qml.SX | qml.X):
            return pulse(getattr(qml, op.name), *op.wires)
        if isinstance(op, qml.RX | qml.RY | qml.Hadamard):
            wire = op.wires[0]
            sx, quarter = pulse(qml.SX, wire), turn(np.pi / 2, wire)
            if isinstance(op, qml.Hadamard):
                return quarter + sx + quarter
            middle = [*sx, qml.RZ(op.data[0], [wire]), *turn(np.pi, wire), *sx]
            return (
                middle + turn(np.pi, wire) if isinstance(op, qml.RY) else quarter + middle + quarter
            )
        if isinstance(op, qml.CZ):
            hadamard = run(qml.Hadamard(op.wires[1:]))
            return hadamard + pulse(qml.CNOT, *op.wires) + hadamard
        if not op.has_decomposition or isinstance(op, qml.ops.Conditional):
            raise InputError(f"noise.device cannot run {op.name}; use noise.gate for this circuit")
        return [gate for part in op.decomposition() for gate in run(part)]

    return run


@lru_cache(maxsize=4096)  # Building a channel is slow, and each circuit is traced twice.
def _pulse(
    device: Calibration, gate: Any, wires: tuple[Any, ...], qubits: tuple[int, ...]
) -> list[Any]:
    depolarising, relaxations = device.after_gate(qubits)
    relax = [qml.QubitChannel(k, [wire]) for k, wire in zip(relaxations, wires, strict=True)]
    return [gate(wires=wires), qml.QubitChannel(depolarising, wires), *relax]
