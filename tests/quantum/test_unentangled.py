import pennylane as qml
import pytest
import torch

from qkzoo.quantum import QuantumLayer
from qkzoo.quantum.unentangled import entangles, unentangled, why_unfair

WIRES = range(3)
SHAPES = {"weights": (2, 3, 3)}


def every_wire(pauli=qml.Z):
    return [qml.expval(pauli(wire)) for wire in WIRES]


def rotate(rows):
    for wire, row in enumerate(rows):
        qml.Rot(*row, wire)


def templates(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES)
    qml.StronglyEntanglingLayers(weights, WIRES)
    return qml.expval(qml.Z(0))


def templates_by_hand(inputs, weights):
    for wire in WIRES:
        qml.RX(inputs[..., wire], wire)
    for layer in weights:
        rotate(layer)
        qml.Barrier(WIRES)
    return every_wire()


def iqp(inputs, weights):
    qml.IQPEmbedding(inputs, WIRES)
    qml.adjoint(qml.BasicEntanglerLayers(weights[0, :1], WIRES))
    return qml.expval(qml.X(0) @ qml.X(1)), qml.expval(qml.X(2))


def iqp_by_hand(inputs, weights):
    for wire in WIRES:
        qml.Hadamard(wire)
        qml.RZ(inputs[..., wire], wire)
        qml.RX(-weights[0, 0, wire], wire)
    return [qml.expval(obs) for obs in (qml.X(0) @ qml.X(1), qml.X(2), qml.X(0), qml.X(1))]


class Block(qml.operation.Operation):
    @staticmethod
    def compute_decomposition(angle, wires):
        return [qml.RY(angle, wires[0]), qml.CZ(wires)]


def named_gates(inputs, weights):
    qml.BasisState([1, 0], [0, 1])
    qml.AngleEmbedding(inputs, WIRES, "Y")
    qml.CRX(weights[1, 0, 0], [0, 1])
    qml.IsingXX(inputs[..., 0], [1, 2])
    qml.ctrl(qml.AngleEmbedding(inputs[..., :1], [1]), 0)
    qml.PauliRot(weights[1, 0, 1], "IX", [0, 1])
    Block(weights[1, 0, 2], [2, 0])
    qml.Toffoli(WIRES)
    rotate(weights[0])
    return qml.probs([0, 1])


def named_gates_by_hand(inputs, weights):
    qml.X(0)
    qml.AngleEmbedding(inputs, WIRES, "Y")
    qml.RX(weights[1, 0, 1], 1)
    qml.RY(weights[1, 0, 2], 2)
    rotate(weights[0])
    return [qml.probs([0, 1]), qml.expval(qml.Z(2))]


def pooling(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES)
    rotate(weights[0])
    qml.cond(qml.measure(2), qml.RY)(weights[1, 0, 0], 0)
    return qml.expval(qml.Z(0))


def pooling_by_hand(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES)
    rotate(weights[0])
    return every_wire()


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return torch.rand(5, 3, dtype=torch.float64, requires_grad=True)


@pytest.mark.filterwarnings("error::qkzoo.quantum.FallbackWarning")
@pytest.mark.parametrize("backend", ["auto", "torch", "default.qubit"])
@pytest.mark.parametrize(
    ("circuit", "by_hand"),
    [
        (templates, templates_by_hand),
        (iqp, iqp_by_hand),
        (named_gates, named_gates_by_hand),
        (pooling, pooling_by_hand),
    ],
)
def test_the_twin_has_the_values_and_gradients_of_one_by_hand(inputs, circuit, by_hand, backend):
    twin = QuantumLayer(unentangled(circuit), SHAPES, backend=backend).double()
    reference = qml.QNode(by_hand, qml.device("default.qubit"))
    expected = torch.stack([torch.hstack(reference(row, twin.weights)) for row in inputs])
    values, shares = twin(inputs), torch.rand_like(expected)
    torch.testing.assert_close(values, expected)
    ours, theirs = (
        torch.autograd.grad((each * shares).sum(), [inputs, twin.weights])
        for each in (values, expected)
    )
    torch.testing.assert_close(ours, theirs)
    assert ours[0].abs().min() > 0
    layer = QuantumLayer(circuit, SHAPES)
    assert entangles(layer, 3)
    assert why_unfair(layer, 3) is None


def test_the_twin_gets_noise_after_as_many_layers(inputs):
    noise = {"layer": {"amplitude_damping": 0.2}}
    twin = QuantumLayer(unentangled(templates), SHAPES, noise=noise)
    by_hand = QuantumLayer(templates_by_hand, SHAPES, {"weights": twin.weights}, noise=noise)
    torch.testing.assert_close(twin(inputs), by_hand(inputs))


def test_a_qnodes_twin_keeps_its_shots_and_transforms(inputs):
    def layer_of(function, change=lambda qnode: qnode):
        qnode = qml.QNode(function, qml.device("default.mixed", wires=3), shots=100)
        torch.manual_seed(0)
        return QuantumLayer(change(qml.noise.insert(qnode, qml.BitFlip, 0.2, "end")), SHAPES)

    twin, by_hand = layer_of(templates, unentangled), layer_of(templates_by_hand)
    assert twin.shots == 100
    twin.shots = by_hand.shots = None
    torch.testing.assert_close(twin(inputs), by_hand(inputs))


def test_the_twin_follows_a_value_that_the_function_closes_over():
    settings = {"scale": 0.0}

    def circuit(inputs):
        qml.RX(settings["scale"] * inputs[0], 0)
        qml.CNOT([0, 1])
        return qml.expval(qml.Z(1))

    twin = QuantumLayer(unentangled(circuit), {})
    assert twin(torch.ones(1)).tolist() == pytest.approx([1, 1])
    settings["scale"] = torch.pi
    assert twin(torch.ones(1)).tolist() == pytest.approx([1, -1])


@pytest.mark.parametrize(
    ("encode", "reason"),
    [
        (lambda x: qml.AmplitudeEmbedding(x, [0, 1], normalize=True), "as amplitudes"),
        (lambda x: qml.MottonenStatePreparation(x / x.norm(), [0, 1]), "as amplitudes"),
        (lambda x: [qml.AngleEmbedding(x[:3], WIRES), qml.CRY(x[3], [0, 1])], "inputs[3] reaches"),
        (lambda x: qml.RX(x.sum() if x[0] > 1 else x.prod(), 0), "cannot be traced: it reads"),
        (lambda x: qml.AngleEmbedding(x[:3], WIRES), None),
        (lambda x: qml.BasisEmbedding(x, range(4)), None),
    ],
)
def test_a_twin_that_would_lose_an_input_is_refused_with_the_reason(encode, reason):
    def circuit(inputs, weights):
        encode(inputs)
        qml.StronglyEntanglingLayers(weights, WIRES)
        return every_wire()

    found = why_unfair(QuantumLayer(circuit, SHAPES), 4)
    assert found is None if reason is None else reason in found
