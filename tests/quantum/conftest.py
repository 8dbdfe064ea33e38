"""PennyLane as the oracle, and random circuits to put to it."""

import numpy as np
import pennylane as qml
import pytest
import torch

TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-9}


def _with_gradients(function, inputs, weights):
    """Return the outputs, and the gradients of a fixed random sum of them."""
    inputs = inputs.detach().requires_grad_()
    outputs = function(inputs).reshape(len(inputs), -1)
    mix = torch.tensor(np.random.default_rng(0).normal(size=outputs.shape)).to(outputs)
    wanted = [inputs, *weights]
    loss = (outputs * mix).sum() + 0 * inputs.sum()
    gradients = torch.autograd.grad(loss, wanted, materialize_grads=True)
    return [tensor.detach().double() for tensor in (outputs, *gradients)]


def _oracle(circuit, weights, inputs, device="default.qubit"):
    """Run PennyLane in float64, one sample at a time."""
    qnode = qml.QNode(circuit, qml.device(device), interface="torch")
    weights = {name: value.detach().double().requires_grad_() for name, value in weights.items()}

    def run(rows):
        results = [qml.pytrees.flatten(qnode(row, **weights))[0] for row in rows]
        return torch.stack([torch.hstack([torch.as_tensor(x) for x in row]) for row in results])

    torch.set_default_dtype(torch.float64)  # or default.mixed rounds constant gates to float32
    try:
        return _with_gradients(run, inputs.double(), weights.values())
    finally:
        torch.set_default_dtype(torch.float32)


def _assert_close(function, weights, inputs, expected, tolerance=None):
    tolerance = tolerance or TOLERANCE[inputs.dtype]
    for ours, theirs in zip(_with_gradients(function, inputs, weights), expected, strict=True):
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=tolerance)


@pytest.fixture
def oracle():
    return _oracle


@pytest.fixture
def assert_close():
    return _assert_close


@pytest.fixture
def assert_matches():
    """Check a layer's values and gradients against PennyLane running ``circuit``, or its own."""

    def check(layer, inputs, device="default.qubit", circuit=None, tolerance=None):
        weights = layer.qnode_weights
        expected = _oracle(circuit or layer.qnode, weights, inputs, device)
        _assert_close(layer, weights.values(), inputs, expected, tolerance)

    return check


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
