"""The zoo's circuits. Each takes one input for each wire. The papers' end layers with barriers."""

from typing import Any

import pennylane as qml
from torch import Tensor


def ring(inputs: Tensor, rotations: Tensor, *, entangle: bool, reupload: bool, read: int) -> Any:
    """QCNN's: RX of the inputs, then layers of RZ RY RZ and a ring of CNOTs."""
    layers, wires, _ = rotations.shape
    for layer in range(layers):
        if layer == 0 or reupload:
            qml.AngleEmbedding(inputs, range(wires), rotation="X")
        _rotate((qml.RZ, qml.RY, qml.RZ), rotations[layer])
        if entangle:
            for wire in range(wires):
                qml.CNOT([wire, (wire + 1) % wires])
        qml.Barrier(range(wires))
    return [qml.expval(qml.Z(wire)) for wire in range(read)]


def ising(
    inputs: Tensor,
    rotations: Tensor,
    couplings: Tensor | None = None,
    *,
    entangle: bool,
    reupload: bool,
    read: int,
) -> Any:
    """F-QKAN's: RY of the inputs, then layers of RX RY RZ, IsingXX and a few distant CNOTs."""
    layers, wires, _ = rotations.shape
    for layer in range(layers):
        if layer == 0 or reupload:
            qml.AngleEmbedding(inputs, range(wires), rotation="Y")
        _rotate((qml.RX, qml.RY, qml.RZ), rotations[layer])
        if entangle and couplings is not None:
            for wire, angle in enumerate(couplings[layer]):
                qml.IsingXX(angle, [wire, wire + 1])
            for target in (0, *range(2, wires // 2)):  # on 8 wires: 4 -> 0, 6 -> 2 and 7 -> 3
                qml.CNOT([target + wires // 2, target])
        qml.Barrier(range(wires))
    return [qml.expval(qml.Z(wire)) for wire in range(read)]


def chain(inputs: Tensor, rotations: Tensor, *, entangle: bool, reupload: bool, read: int) -> Any:
    """H-QKAN's: RY of the inputs, then layers of RX RY RZ and a chain of CNOTs."""
    layers, wires, _ = rotations.shape
    for layer in range(layers):
        if layer == 0 or reupload:
            qml.AngleEmbedding(inputs, range(wires), rotation="Y")
        _rotate((qml.RX, qml.RY, qml.RZ), rotations[layer])
        if entangle:
            for wire in range(wires - 1):
                qml.CNOT([wire, wire + 1])
        qml.Barrier(range(wires))
    return [qml.expval(qml.Z(wire)) for wire in range(read)]


def example(inputs: Tensor, weights: Tensor) -> Any:
    """``CircuitClassifier``'s, when it is given no other."""
    qml.AngleEmbedding(inputs, range(4))
    qml.StronglyEntanglingLayers(weights, range(4))
    return [qml.expval(qml.Z(wire)) for wire in range(4)]


def _rotate(gates: tuple[Any, ...], angles: Tensor) -> None:
    for wire, row in enumerate(angles):
        for gate, angle in zip(gates, row, strict=True):
            gate(angle, wire)
