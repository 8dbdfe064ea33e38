"""Noise models against channels written by hand and against Qiskit Aer, and shots."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import stats

from qkzoo.quantum import FallbackWarning, QuantumLayer
from qkzoo.quantum.noise.shots import binomial

pytestmark = pytest.mark.filterwarnings(
    "error::qkzoo.quantum.FallbackWarning", "ignore::qkzoo.quantum.SampleMixingWarning"
)

SHAPES = {"weights": (2, 3)}
PAIRS = [[0, 1], [1, 2], [2, 0]]


def measure():
    return [qml.expval(qml.Z(0) @ qml.X(1)), qml.var(qml.Y(2)), qml.probs([2, 0])]


def templates(inputs, weights):
    qml.AngleEmbedding(inputs, range(3), "Y")
    qml.BasicEntanglerLayers(weights, range(3))
    return measure()


def by_hand(after_gate=lambda wires: None, after_layer=lambda: None):
    def circuit(inputs, weights):
        for wire in range(3):
            after_gate(qml.RY(inputs[wire], wire).wires)
        for layer in weights:
            for wire in range(3):
                after_gate(qml.RX(layer[wire], wire).wires)
            for pair in PAIRS:
                after_gate(qml.CNOT(pair).wires)
            after_layer()
        return measure()

    return circuit


def damp(wires):
    for wire in wires:
        qml.DepolarizingChannel(0.05, wire)
        qml.AmplitudeDamping(0.1, wire)


@pytest.fixture
def inputs():
    return torch.rand(3, 3, dtype=torch.float64) * 3


@pytest.mark.parametrize(
    ("place", "reference"),
    [
        ("layer", by_hand(after_layer=lambda: damp(range(3)))),
        ("gate", by_hand(damp)),
        ("entangler", by_hand(lambda wires: damp(wires if len(wires) > 1 else []))),
    ],
)
def test_a_model_puts_its_channels_in_their_place(place, reference, inputs, assert_matches):
    noise = {place: {"amplitude_damping": 0.1, "depolarizing": "5e-2"}}
    layer = QuantumLayer(templates, SHAPES, noise=noise).double()
    assert_matches(layer, inputs, "default.mixed", reference)


def test_barriers_mark_the_layers(inputs, assert_matches):
    marked = by_hand(lambda wires: qml.Barrier() if wires.tolist() == [0, 1] else None)
    reference = by_hand(lambda wires: damp(range(3) if wires.tolist() == [0, 1] else []))
    noise = {"layer": {"depolarizing": 0.05, "amplitude_damping": 0.1}}
    layer = QuantumLayer(marked, SHAPES, noise=noise).double()
    assert_matches(layer, inputs, "default.mixed", reference)


def test_dropout_after_each_layer_is_one_global_channel(inputs, assert_matches):
    words = [qml.matrix(word, range(3)) for word in qml.pauli.pauli_group(3)]
    kraus = [np.sqrt(0.8) * np.eye(8), *(np.sqrt(0.2 / 64) * word for word in words)]
    reference = by_hand(after_layer=lambda: qml.QubitChannel(kraus, range(3)))
    layer = QuantumLayer(templates, SHAPES, noise={"dropout": 1 - 0.8**2}).double()
    assert_matches(layer, inputs, "default.mixed", reference)


def test_default_mixed_runs_every_model_alike(inputs):
    noise = {"device": "manila", "dropout": 0.1, "layer": {"phase_flip": 0.1}}
    layer = QuantumLayer(templates, SHAPES, noise=noise).double()
    results = []
    for layer.backend in ("auto", "default.mixed"):
        outputs = layer(inputs)
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), layer.weights)])
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)  # PennyLane's constants are float32


def test_noise_can_be_changed_on_a_built_layer(inputs):
    layer = QuantumLayer(templates, SHAPES)
    ideal = layer(inputs)
    layer.noise = "manila"
    assert (layer(inputs) - ideal).abs().max() > 0.01
    layer.noise = None
    assert layer(inputs).equal(ideal)


@pytest.mark.parametrize("first", [0, 5])
def test_manila_matches_qiskit_aer_and_repeats_along_the_wires(first):
    aer = pytest.importorskip("qiskit_aer")
    manila = pytest.importorskip("qiskit_ibm_runtime.fake_provider").FakeManilaV2()
    from qiskit import QuantumCircuit, transpile

    angles = np.random.default_rng(0).uniform(0.2, 3, 5)
    gates = [("RY", angle, wire) for wire, angle in enumerate(angles.tolist())]
    gates += [("CNOT", 0, 1), ("CNOT", 2, 1), ("RX", 0.7, 1), ("H", 2), ("RZ", 0.4, 2), ("X", 0)]
    gates += [("CNOT", 2, 3), ("SX", 4), ("CNOT", 4, 3), ("IsingZZ", 0.9, 1, 2), ("CZ", 3, 4)]

    def circuit(inputs):
        for name, *rest in gates:
            wires = [first + wire for wire in rest if isinstance(wire, int)]
            getattr(qml, name)(*rest[: -len(wires)], wires=wires)
        return qml.probs(range(first + 4, first - 1, -1))

    theirs = QuantumCircuit(5)
    for name, *rest in gates:
        getattr(theirs, {"CNOT": "cx", "IsingZZ": "rzz"}.get(name, name.lower()))(*rest)
    theirs = transpile(theirs, basis_gates=["rz", "sx", "x", "cx"], optimization_level=0)
    theirs.save_probabilities()
    model = aer.noise.NoiseModel.from_backend(manila)
    result = aer.AerSimulator(method="density_matrix", noise_model=model).run(theirs).result()
    confusion = np.ones(1)
    for qubit in range(5):
        properties = manila.properties().qubit_property(qubit)
        up, down = properties["prob_meas1_prep0"][0], properties["prob_meas0_prep1"][0]
        confusion = np.kron([[1 - up, down], [up, 1 - down]], confusion)
    ours = QuantumLayer(circuit, {}, noise="manila")(torch.zeros(1, dtype=torch.float64))
    np.testing.assert_allclose(ours, confusion @ result.data()["probabilities"], atol=1e-8)


def test_a_perfect_device_runs_any_gate_ideally(inputs, assert_matches):
    def circuit(inputs, weights):
        qml.IQPEmbedding(inputs, range(3))
        qml.CRot(*weights[0], [2, 0])
        qml.U3(*weights[1], 1)
        qml.Toffoli([1, 2, 0])
        qml.IsingXY(inputs[0], [0, 1])
        qml.adjoint(qml.SX(0))
        qml.Y(2)
        return measure()

    device = dict.fromkeys(
        ["sx_error", "sx_ns", "cx_error", "cx_ns", "p0_given_1", "p1_given_0"], 0
    )
    layer = QuantumLayer(circuit, SHAPES, noise={"device": {**device, "t1_us": 1, "t2_us": 1}})
    assert_matches(layer.double(), inputs)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("lima", "manila"),
        ({"layers": {}}, "keys from layer"),
        ({"gate": {"depolarising": 0.1}}, "keys from depolarizing"),
        ({"gate": {"bit_flip": 1.5}}, "noise.gate.bit_flip"),
        ({"dropout": float("nan")}, "noise.dropout"),
        ({"device": {"t1_us": 100}}, "t2_us"),
    ],
)
def test_a_bad_model_is_refused_when_it_is_given(noise, message):
    with pytest.raises(ValueError, match=message):
        QuantumLayer(templates, SHAPES, noise=noise)


def test_a_backend_without_channels_refuses_noise(inputs):
    with pytest.raises(ValueError, match=r"default\.mixed"):
        QuantumLayer(templates, SHAPES, noise="manila", backend="lightning.qubit")(inputs)


def test_shots_have_the_mean_and_variance_of_a_device(inputs):
    layer, rows = QuantumLayer(templates, SHAPES), inputs[:1].expand(20_000, -1)
    exact = layer(rows[0]).detach()[[0, 2, 3, 4, 5]]
    layer.shots = 50
    sampled = layer(rows).detach()[:, [0, 2, 3, 4, 5]]
    variance = torch.cat([1 - exact[:1] ** 2, exact[1:] * (1 - exact[1:])]) / 50
    torch.testing.assert_close(sampled.mean(0), exact, atol=0.005, rtol=0)
    torch.testing.assert_close(sampled.var(0), variance, atol=0, rtol=0.06)
    torch.testing.assert_close(sampled * 50, (sampled * 50).round())
    torch.testing.assert_close(sampled[:, 1:].sum(1), torch.ones(20_000).double())


@pytest.mark.parametrize(
    ("shots", "p"), [(1, 0.3), (20, 0.5), (40, 0.8), (1024, 0.004), (1024, 0.7), (2**20, 0.4)]
)
def test_many_draws_are_binomial(shots, p):
    ones = torch.ones(400_000, dtype=torch.float64)
    draws, law = binomial(shots * ones, p * ones, shots).numpy(), stats.binom(shots, p)
    points = np.unique(draws)
    below = np.searchsorted(np.sort(draws), points, "right") / len(draws)
    assert abs(below - law.cdf(points)).max() < 1.95 / np.sqrt(len(draws))  # Kolmogorov, at 0.1%
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 3.3 / np.sqrt(len(draws))


def test_certain_outcomes_stay_certain():
    certain = torch.tensor([0, 1, -1e-7, 1 + 2e-7]).repeat(2**12)  # as rounding leaves them
    assert binomial(torch.full_like(certain, 7), certain, 7).equal(7 * certain.round())


@pytest.mark.parametrize(("backend", "copies"), [("auto", 1), ("auto", 4000), ("default.qubit", 1)])
def test_shots_follow_torchs_seed(backend, copies, inputs):
    qnode = qml.set_shots(qml.QNode(templates, qml.device("default.qubit")), 100)
    layer, results = QuantumLayer(qnode, SHAPES, backend=backend), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(layer(inputs.repeat(copies, 1)))
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])


def test_with_shots_the_gradient_is_the_exact_one(inputs):
    layer = QuantumLayer(templates, SHAPES)
    gradients = [
        torch.autograd.grad(layer(inputs).sum(), layer.weights) for layer.shots in (None, 3)
    ]
    torch.testing.assert_close(*gradients)


def variance_of(observable):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), "Y")
        qml.BasicEntanglerLayers(weights, range(3))
        return [qml.probs(0), qml.var(observable(weights)), qml.expval(qml.Z(1))]

    return circuit


SUMS = {
    "of Zs": lambda w: qml.Z(0) + qml.Z(2) @ qml.Z(1) - 0.5 * qml.Z(1),
    "commuting": lambda w: qml.X(0) + qml.X(1) + qml.I(2),
    "not commuting": lambda w: qml.X(0) + 2 * qml.Z(0) @ qml.Y(1),
    "matrix": lambda w: qml.Hermitian(np.array([[1, 2 - 1j], [2 + 1j, -3]]), 2),
    "one word": lambda w: 2 * qml.X(0) + qml.I(0),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_sampled_variance_has_the_distribution_of_a_devices(name, inputs):
    circuit, shots, draws = variance_of(SUMS[name]), 5, 4000
    layer = QuantumLayer(circuit, SHAPES).double()
    exact = layer(inputs[0])
    layer.shots = shots
    sampled = layer(inputs[:1].expand(draws, -1))

    def outcomes():
        circuit(inputs[0].numpy(), layer.weights.detach().numpy())
        return qml.sample(SUMS[name](None))

    gates = qml.tape.make_qscript(outcomes)()
    tape = gates.copy(measurements=gates.measurements[-1:], shots=shots * draws)
    (samples,) = qml.execute([tape], qml.device("default.qubit", seed=0))
    theirs = samples.reshape(draws, shots).var(1)
    ours = sampled[:, 2].detach()
    assert ours.min() >= 0
    assert stats.ks_2samp(ours.numpy().round(6), theirs.round(6)).pvalue > 1e-3
    torch.testing.assert_close(sampled.mean(0)[[0, 1, 3]], exact[[0, 1, 3]], atol=0.03, rtol=0)
    gradients = [torch.autograd.grad(x[2], layer.weights) for x in (sampled[0], exact)]
    torch.testing.assert_close(*gradients)


def test_a_variance_whose_eigenvalues_vary_is_sampled_by_pennylane(inputs):
    circuit = variance_of(lambda w: w[0, 0] * qml.Z(0) + w[0, 1] * qml.Z(1))
    layer = QuantumLayer(circuit, SHAPES, shots=3)
    with pytest.warns(FallbackWarning, match="variance"), torch.no_grad():
        assert layer(inputs[:1].expand(20, -1))[:, 2].min() >= 0
