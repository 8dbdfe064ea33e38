"""What people write in PennyLane compiles, and gives PennyLane's numbers."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qkzoo.quantum import FallbackWarning, QuantumLayer

pytestmark = pytest.mark.filterwarnings(
    "error::qkzoo.quantum.FallbackWarning", "ignore::qkzoo.quantum.SampleMixingWarning"
)

WIRES = [0, 1, 2, 3]
MATRIX = torch.tensor(np.random.default_rng(0).normal(size=(4, 4)))


def unitary(wires):
    return unitary_group.rvs(2**wires, random_state=wires)


def hermitian(wires):
    return unitary(wires) + unitary(wires).conj().T


def block(weights, wires):
    qml.CNOT(wires)
    qml.RY(weights[0], wires[0])
    qml.RX(weights[1], wires[1])


def in_place(x, w):
    angles = torch.zeros(4, dtype=x.dtype)
    angles[:2] = x[2:] * w[:2]
    angles[3] += x[0]
    angles.mul_(2)
    return angles


def layer_around(body, measure=lambda: [qml.expval(qml.Y(0) @ qml.X(2)), qml.probs([3, 1])]):
    def circuit(inputs, w):
        for wire in WIRES:
            qml.RY(0.3 + wire, wire)
            qml.RZ(0.2 + wire, wire)
        body(inputs, w)
        qml.BasicEntanglerLayers([[0.5, 1.0, 1.5, 2.0]], WIRES)
        return measure()

    return QuantumLayer(circuit, {"w": 24}).double()


def samples(count=2):
    return torch.rand(count, 4, dtype=torch.float64)


OPERATIONS = {
    "AngleEmbedding": lambda x, w: qml.AngleEmbedding(x, WIRES, rotation="Y"),
    "IQPEmbedding": lambda x, w: qml.IQPEmbedding(x, WIRES, n_repeats=2),
    "QAOAEmbedding": lambda x, w: qml.QAOAEmbedding(x, w[:16].reshape(2, 8), WIRES),
    "StronglyEntangling": lambda x, w: qml.StronglyEntanglingLayers(w.reshape(2, 4, 3), WIRES),
    "StronglyEntangling with CZ and data": lambda x, w: qml.StronglyEntanglingLayers(
        w.reshape(2, 4, 3) * x[:, None], WIRES, imprimitive=qml.CZ
    ),
    "BasicEntangler": lambda x, w: qml.BasicEntanglerLayers(w.reshape(6, 4), WIRES, qml.RY),
    "RandomLayers": lambda x, w: qml.RandomLayers(w.reshape(2, 12), WIRES),
    "TwoDesign": lambda x, w: qml.SimplifiedTwoDesign(x, w[:12].reshape(2, 3, 2), WIRES),
    "ArbitraryUnitary": lambda x, w: qml.ArbitraryUnitary(w[:15], [2, 0]),
    "MPS": lambda x, w: qml.MPS(WIRES, 2, block, 2, w[:6].reshape(3, 2)),
    "TTN": lambda x, w: qml.TTN(WIRES, 2, block, 2, w[:6].reshape(3, 2)),
    "QFT": lambda x, w: qml.QFT(WIRES),
    "Grover": lambda x, w: qml.GroverOperator(WIRES),
    "Permute": lambda x, w: qml.Permute([2, 0, 3, 1], WIRES),
    "Trotter": lambda x, w: qml.ApproxTimeEvolution(qml.X(0) @ qml.Y(1) + qml.Z(1), w[0], 2),
    "evolve": lambda x, w: qml.evolve(qml.X(0) @ qml.Y(1) + 0.5 * qml.Z(2), w[0]),
    "exp": lambda x, w: qml.exp(qml.X(0) @ qml.Z(3), 0.4j),
    "PauliRot": lambda x, w: qml.PauliRot(x[0] * w[0], "XIYZ", WIRES),
    "MultiRZ": lambda x, w: qml.MultiRZ(x[1], [3, 0, 1]),
    "excitations": lambda x, w: (
        qml.DoubleExcitation(w[0], WIRES),
        qml.SingleExcitationPlus(x[0], [1, 3]),
        qml.OrbitalRotation(w[1], WIRES),
        qml.FermionicSWAP(w[2], [0, 2]),
    ),
    "U1, U2, U3": lambda x, w: (qml.U1(x[0], 0), qml.U2(*w[:2], 1), qml.U3(*x[1:], 2)),
    "swaps": lambda x, w: (qml.PSWAP(w[0], [0, 1]), qml.SISWAP([1, 2]), qml.ECR([3, 2])),
    "MultiControlledX": lambda x, w: qml.MultiControlledX(WIRES, control_values=[1, 0, 1]),
    "QubitUnitary on 1": lambda x, w: qml.QubitUnitary(unitary(1), 2),
    "QubitUnitary on 2": lambda x, w: qml.QubitUnitary(unitary(2), [2, 0]),
    "QubitUnitary on 3": lambda x, w: qml.QubitUnitary(unitary(3), [1, 3, 0]),
    "QubitUnitary, a tensor": lambda x, w: qml.QubitUnitary(torch.tensor(unitary(2)), [2, 0]),
    "controlled unitary": lambda x, w: qml.ControlledQubitUnitary(unitary(2), [1, 3, 0]),
    "diagonal unitary": lambda x, w: qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4)), [0, 2]),
    "adjoint": lambda x, w: qml.adjoint(qml.StronglyEntanglingLayers(w.reshape(2, 4, 3), WIRES)),
    "ctrl": lambda x, w: qml.ctrl(qml.IQPEmbedding(x[:2] * w[:2], [0, 1]), [2, 3], [0, 1]),
    "ctrl of a function": lambda x, w: qml.ctrl(block, 2)(w, [0, 1]),
    "ctrl of a phase": lambda x, w: qml.ctrl(qml.GlobalPhase(w[0]), [0, 1]),
    "pow": lambda x, w: (qml.pow(qml.RX(w[0], 0), 3), qml.X(1) ** 0.3, qml.CNOT([1, 2]) ** 0.5),
    "prod": lambda x, w: qml.prod(qml.RX(w[0], 0), qml.CRY(x[0], [0, 1])),
    "BasisState in mid-circuit": lambda x, w: qml.BasisState(x > 0.5, WIRES),
    "idle": lambda x, w: (qml.Barrier(), qml.Identity(0), qml.GlobalPhase(w[0])),
}

ANGLES = {
    "scaled and shifted": lambda x, w: (np.pi * x - 1) / 3 + 0.5,
    "reversed arithmetic": lambda x, w: 1 - 2 / (x + 1),
    "one at a time": lambda x, w: [torch.arccos(x[i].clamp(-0.9, 0.9)) * i for i in range(4)],
    "weighted": lambda x, w: [w[i] * x[..., i] + w[4 + i] for i in range(4)],
    "with a batch axis": lambda x, w: torch.atan(x.reshape(-1, 4)[:, [3, 1, 1, 0]] ** 2)[0],
    "matmul": lambda x, w: torch.tanh(x @ w[:16].view(4, 4) + MATRIX @ x),
    "linear": lambda x, w: torch.nn.functional.linear(x, w[:16].view(4, 4), w[16:20]),
    "dots": lambda x, w: [torch.dot(w[4 * i : 4 * i + 4], x) for i in range(4)],
    "einsum": lambda x, w: torch.einsum("...i,ijk->...j", x, w.view(4, 6, 1))[:4],
    "reductions": lambda x, w: x / x.norm() + x.softmax(-1) * w.mean() + x.cumsum(-1) - x.max(),
    "sorted": lambda x, w: x.sort().values + w[x.argsort()],
    "where": lambda x, w: torch.where((x > 0.5) & (w[:4] < 5), x, -w[:4]) + (x < 0.3).double(),
    "rearranged": lambda x, w: torch.cat([x.flip(0)[:2], w[:1], torch.ones(1)]).roll(1),
    "padded": lambda x, w: torch.nn.functional.pad(x[:3], (1, 0), value=0.3) + torch.ones_like(x),
    "in place": in_place,
    "qml.math": lambda x, w: qml.math.stack([qml.math.sin(x[i]) for i in range(4)]),
    "huge": lambda x, w: 1000 * x,
}

MEASUREMENTS = {
    "word": lambda: qml.expval(qml.X(0) @ qml.Y(1) @ qml.Y(2) @ qml.Y(3)),
    "repeats": lambda: [qml.expval(qml.Z(0)), qml.expval(qml.X(0)), qml.expval(qml.Z(0))],
    "sum": lambda: qml.expval(qml.Hamiltonian([0.5, 2, -1], [qml.X(0), qml.I(1), qml.Y(3)])),
    "Hadamard": lambda: qml.expval(qml.H(1)),
    "Hermitian": lambda: qml.expval(qml.Hermitian(hermitian(3), [2, 0, 3])),
    "diagonal": lambda: qml.var(qml.Hermitian(np.diag([1.0, 2, 3, 5]), [2, 0])),
    "Hermitian in a sum": lambda: qml.expval(2 * qml.Hermitian(hermitian(1), 0) + qml.X(1)),
    "Hermitian in a product": lambda: qml.expval(qml.Hermitian(hermitian(1), 2) @ qml.Y(1)),
    "projector": lambda: qml.expval(qml.Projector([0, 1, 1], [3, 0, 1])),
    "variances": lambda: [qml.var(qml.Y(0)), qml.var(qml.X(0) + 2 * qml.Z(0) @ qml.Z(1))],
    "all probabilities": lambda: qml.probs(),
    "probabilities in a basis": lambda: qml.probs(op=qml.X(0) @ qml.Y(2)),
    "mixed": lambda: [qml.probs(2), qml.expval(qml.X(2)), qml.probs([1, 0]), qml.var(qml.Z(1))],
}

PREPARATIONS = {
    "normalised": lambda x, w: qml.AmplitudeEmbedding(x, [2, 0], normalize=True),
    "padded": lambda x, w: qml.AmplitudeEmbedding(x, [1, 3, 0], pad_with=0.5),
    "by hand": lambda x, w: qml.AmplitudeEmbedding(x / x.norm(), [2, 0]),
    "from weights": lambda x, w: qml.StatePrep(w[:16], WIRES, normalize=True),
    "constant": lambda x, w: qml.StatePrep(unitary(2)[0], [3, 1]),
    "basis": lambda x, w: qml.BasisEmbedding([1, 0, 1], [0, 1, 3]),
    "basis from data": lambda x, w: qml.BasisEmbedding(x > 0.5, WIRES),
    "Mottonen": lambda x, w: qml.MottonenStatePreparation(unitary(2)[0], [3, 1]),
    "arbitrary": lambda x, w: qml.ArbitraryStatePreparation(w[:6], [3, 1]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name, assert_matches):
    assert_matches(layer_around(OPERATIONS[name]), samples())


@pytest.mark.parametrize("name", ANGLES)
def test_angles(name, assert_matches):
    def body(x, w):
        for wire, angle in enumerate(ANGLES[name](x, w)):
            qml.RX(angle, wire)

    assert_matches(layer_around(body), samples(3))


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement(name, assert_matches):
    layer = layer_around(lambda x, w: qml.IQPEmbedding(x * w[:4], WIRES), MEASUREMENTS[name])
    assert_matches(layer, samples())


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("name", PREPARATIONS)
def test_preparation(name, noisy, assert_matches):
    def circuit(inputs, w):
        PREPARATIONS[name](inputs, w)
        qml.StronglyEntanglingLayers(w[:12].reshape(1, 4, 3), WIRES)
        if noisy:
            qml.AmplitudeDamping(0.25, 0)
        return [qml.expval(qml.Y(0) @ qml.X(2)), qml.probs([3, 1])]

    layer = QuantumLayer(circuit, {"w": 24}).double()
    assert_matches(layer, samples(), "default.mixed" if noisy else "default.qubit")


def test_registers_prepared_apart_are_a_product_state(assert_matches):
    fixed = torch.tensor(unitary(1)[0])

    def rest(w):
        qml.StronglyEntanglingLayers(w, range(4))
        return qml.probs(WIRES)

    def apart(inputs, w):
        qml.AmplitudeEmbedding(inputs[:2], 2, normalize=True)
        qml.StatePrep(fixed, 0)
        qml.AmplitudeEmbedding(inputs[2:], 1, normalize=True)
        return rest(w)

    def together(inputs, w):
        state = torch.kron(inputs[:2], inputs[2:])
        qml.StatePrep(torch.kron(state / state.norm(), fixed), [2, 1, 0])
        return rest(w)

    assert_matches(QuantumLayer(apart, {"w": (1, 4, 3)}).double(), samples(), circuit=together)


CHANNELS = {
    "generalised damping": lambda x, w: qml.GeneralizedAmplitudeDamping(0.2, 0.3, 0),
    "reset": lambda x, w: qml.ResetError(0.1, 0.2, 1),
    "thermal": lambda x, w: qml.ThermalRelaxationError(0.1, 2, 1, 0.3, 2),
    "Pauli error": lambda x, w: qml.PauliError("XY", 0.2, [0, 3]),
    "trainable depolarising": lambda x, w: qml.DepolarizingChannel(w[0].sigmoid() / 2, 0),
    "trainable flip": lambda x, w: (qml.CNOT([0, 1]), qml.PhaseFlip(w[0].sigmoid(), 0)),
    "damping by data": lambda x, w: qml.AmplitudeDamping(x[0] * w[0].sigmoid(), 1),
}


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("name", CHANNELS)
def test_channel(name, backend, assert_matches):
    layer = layer_around(CHANNELS[name])
    layer.backend = backend
    assert_matches(layer, samples(), "default.mixed")


def test_wires_may_have_any_labels(assert_matches):
    labels = ["b", 7, "ancilla", -1]

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, labels)
        qml.StronglyEntanglingLayers(w, labels)
        return [qml.expval(qml.Z("ancilla")), qml.probs()]

    assert_matches(QuantumLayer(circuit, {"w": (2, 4, 3)}), samples().float())


def reuse(x, w):
    first = qml.measure(0)
    qml.RX(x[0] * w[0], 0)
    qml.cond(first & ~qml.measure(0, reset=True), qml.CRY, qml.IsingXX)(w[1], [1, 2])


MID_CIRCUIT = {
    "pooling": lambda x, w: qml.cond(qml.measure(1), qml.U3)(*(x * w[:4])[:3], wires=0),
    "reuse and reset": reuse,
    "reset alone": lambda x, w: (qml.CRX(x[0] * w[0], [1, 2]), qml.measure(1, reset=True)),
}


@pytest.mark.parametrize("name", MID_CIRCUIT)
def test_mid_circuit_measurement(name, assert_matches):
    assert_matches(layer_around(MID_CIRCUIT[name]), samples())


def test_noise_meets_mid_circuit_measurements_as_on_pennylane():
    layer, inputs = layer_around(reuse), samples()
    layer.noise = {"gate": {"amplitude_damping": 0.1}, "dropout": 0.1}
    compiled = layer(inputs)
    layer.backend = "default.mixed"
    torch.testing.assert_close(compiled, layer(inputs), atol=1e-5, rtol=0)


OBSERVABLES = {
    "weights": lambda x, w: qml.expval(qml.Hamiltonian(w[:2], [qml.Z(0), qml.X(1) @ qml.Y(2)])),
    "data": lambda x, w: qml.expval(x[0] * qml.Z(0) + w[0] * x[1] * qml.I(1) - 0.5 * qml.X(3)),
    "beside others": lambda x, w: [
        qml.expval(qml.dot(w[:2].sin(), [qml.Z(0), qml.Z(0)])),
        qml.probs(1),
        qml.var(w[2] * qml.Z(0) + w[3] * qml.Z(2)),
        qml.expval(qml.Z(0)),
    ],
}


@pytest.mark.parametrize("name", OBSERVABLES)
def test_an_observable_may_have_varying_coefficients(name, assert_close, oracle):
    def circuit(inputs, w):
        qml.IQPEmbedding(inputs, WIRES)
        qml.StronglyEntanglingLayers(w.reshape(1, 4, 3), WIRES)
        return OBSERVABLES[name](inputs, w)

    layer, inputs = QuantumLayer(circuit, {"w": 12}).double(), samples()
    assert_close(layer, [layer.w], inputs, oracle(circuit, layer.qnode_weights, inputs))


UNCOMPILABLE = {
    "postselects": lambda x, w: (qml.CRX(x[0] * w[0], [0, 1]), qml.measure(0, postselect=1)),
    "dense matrix": lambda x, w: (qml.RX(w[0], 0), qml.QubitUnitary(unitary(6), range(6))),
    "branch on data": lambda x, w: qml.RX(w[0] * x[0], 0 if x[1] > 0.5 else 1),
    "branch on data, through numpy": lambda x, w: qml.RX(w[0], int(x.detach().numpy()[0] > 0.95)),
    "detaches": lambda x, w: qml.RX(w[0] * x[0].detach(), 0),
    "no_grad": lambda x, w: qml.RX(w[0] * torch.no_grad()(torch.sin)(x[0]), 0),
    "complex": lambda x, w: qml.QubitUnitary(
        torch.linalg.matrix_exp(1j * torch.outer(x, x)), [0, 1]
    ),
}


@pytest.mark.parametrize("name", UNCOMPILABLE)
def test_what_cannot_be_compiled_runs_on_pennylane_with_one_warning(name, assert_matches):
    layer = layer_around(UNCOMPILABLE[name])
    inputs = torch.cat([samples(3), torch.full((1, 4), 0.99)])
    with pytest.warns(FallbackWarning, match=name.split(",")[0]) as warnings:
        assert_matches(layer, inputs)
    assert sum(w.category is FallbackWarning for w in warnings) == 1
    assert_matches(layer, inputs[:2])  # another warning would be an error
