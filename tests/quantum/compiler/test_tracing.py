import pennylane as qml
import pytest
import torch

from qkzoo.errors import InputError
from qkzoo.quantum import QuantumLayer
from qkzoo.quantum.compiler.recorder import ArithmeticRecorder


def circuit(inputs):
    qml.RX(2 * inputs[..., 1], 0)
    return qml.expval(qml.Z(0))


def test_only_a_circuit_that_fails_by_itself_is_the_users_mistake(monkeypatch):
    with pytest.raises(InputError, match="the circuit fails on inputs of 1 features"):
        QuantumLayer(circuit, {})(torch.ones(3, 1))
    monkeypatch.setattr(ArithmeticRecorder, "_dispatch", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        QuantumLayer(circuit, {})(torch.ones(3, 2))
