"""Every engine, as a kernel and in torch, on random circuits, against PennyLane."""

import copy
import itertools
import math

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qkzoo.quantum import QuantumLayer, compiled, memory
from qkzoo.quantum.engines import simulator
from qkzoo.quantum.engines.pauli.contraction import Contraction
from qkzoo.quantum.engines.pauli.engine import Quadratic, pauli_plans
from qkzoo.quantum.engines.statevector.engine import StateVector
from qkzoo.quantum.engines.statevector.scans import plan_scans

pytestmark = pytest.mark.filterwarnings("error::qkzoo.quantum.FallbackWarning")

GATES = [
    *[qml.RX, qml.RY, qml.RZ, qml.Rot, qml.U3, qml.PhaseShift, qml.H, qml.S, qml.T, qml.SX, qml.Y],
    *[qml.CNOT, qml.CNOT, qml.CNOT, qml.CZ, qml.CY, qml.CH, qml.SWAP, qml.ISWAP],
    *[qml.CRX, qml.CRY, qml.CRZ, qml.CRot, qml.ControlledPhaseShift, qml.SingleExcitation],
    *[qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY, qml.Toffoli, qml.CSWAP, qml.CCZ],
]
CHANNELS = [qml.DepolarizingChannel, qml.AmplitudeDamping, qml.PhaseDamping, qml.BitFlip]
FEATURES, WEIGHTS = 4, 12


def random_circuit(seed, wires, length, noisy):
    """Return a quantum function that draws the same gates and measurements on every call."""

    def circuit(inputs, weights):
        random = np.random.default_rng(seed)
        reuploads = seed % 3 > 0

        def some(count):
            return random.permutation(wires)[:count].tolist()

        def angle():
            x, w = inputs[random.integers(FEATURES)], weights[random.integers(WEIGHTS)]
            choices = [w, 0.5 - 2 * w, torch.tensor(random.normal(), dtype=torch.float64), x, w * x]
            return choices[random.integers(5 if reuploads else 3)]

        def word(count):
            return qml.prod(*(getattr(qml, random.choice(list("XYZ")))(w) for w in some(count)))

        if seed % 4 == 0 and wires >= 2:
            qml.AmplitudeEmbedding(inputs, some(2), normalize=True)
        for wire in range(wires):
            qml.RY(inputs[wire % FEATURES], wire)
            qml.RX(0.4 + wire, wire)
        for _ in range(length):
            gate = random.choice([gate for gate in GATES if gate.num_wires <= wires])
            order, angles = some(wires), [angle() for _ in range(gate.num_params)]
            op = gate(*angles, wires=order[: gate.num_wires])
            if (dice := random.random()) < 0.1:
                qml.adjoint(op)
            elif dice < 0.2 and wires > gate.num_wires:
                qml.ctrl(op, order[-1], control_values=[dice < 0.15])
            elif noisy and dice < 0.6:
                random.choice(CHANNELS)(random.uniform(0, 0.2), wires=some(1))
            elif noisy and dice < 0.65 and wires >= 2:
                kraus = unitary_group.rvs(8, random_state=random)[:, :4]
                qml.QubitChannel([kraus[:4], kraus[4:]], wires=some(2))
        matrix = random.normal(size=(2, 2)) + 1j * random.normal(size=(2, 2))
        measurements = [
            qml.expval(word(random.integers(1, 4))),
            qml.expval(qml.Z(wires - 1)),
            qml.expval(0.3 * word(2) - 1.5 * word(1)),
            qml.probs(some(2)),
            qml.var(qml.Hermitian(matrix + matrix.conj().T, some(1))),
        ]
        kept = random.permutation(5)[: random.integers(1, 4)]
        for index in set(range(5)) - set(kept):
            qml.QueuingManager.remove(measurements[index])
        return [measurements[index] for index in sorted(kept)]

    return circuit


def each_engine(layer, inputs):
    """Make the layer run on each engine that fits, in turn."""
    runner = layer._runner(inputs, layer.qnode_weights)
    circuit = runner.trace.circuit
    ideal = [engine for engine in runner.engines if isinstance(engine, StateVector)]
    for engine in [*ideal, *pauli_plans(circuit, math.inf)]:
        if engine.time(len(inputs)) < 1e8:
            runner.engines = [engine]
            yield runner


def check_everywhere(circuit, device, samples, oracle, assert_close, monkeypatch):
    single = QuantumLayer(circuit, {"weights": WEIGHTS})
    inputs = torch.rand(samples, FEATURES) * 4 - 2
    expected = oracle(circuit, single.qnode_weights, inputs, device)
    names = set()
    for layer, rows in [(single, inputs), (copy.deepcopy(single).double(), inputs.double())]:
        for runner in each_engine(layer, rows):
            names.add(runner.describe(samples))
            for portable, wide in [(False, False), (False, True), (True, False)]:
                runner.portable = portable
                for kind in (StateVector, Contraction):
                    monkeypatch.setattr(kind, "is_wide", lambda *_, wide=wide: wide)
                assert_close(layer, [layer.weights], rows, expected)
    return names


@pytest.mark.parametrize("seed", range(14))
def test_engines_match_default_qubit(seed, oracle, assert_close, monkeypatch):
    circuit = random_circuit(seed, wires=1 + seed % 7, length=24, noisy=False)
    samples = 9 if seed % 5 == 0 else 2
    names = check_everywhere(circuit, "default.qubit", samples, oracle, assert_close, monkeypatch)
    assert {"state vector", "Pauli basis"} <= names


@pytest.mark.parametrize("seed", range(100, 110))
def test_engines_match_default_mixed(seed, oracle, assert_close, monkeypatch):
    circuit = random_circuit(seed, wires=1 + seed % 5, length=16, noisy=True)
    samples = 9 if seed % 7 == 0 else 2
    names = check_everywhere(circuit, "default.mixed", samples, oracle, assert_close, monkeypatch)
    assert "Pauli basis" in names


@pytest.mark.parametrize("wires", [4, 5])
def test_a_stretch_of_diagonal_gates_is_one_pass(wires, oracle, assert_close, monkeypatch):
    def circuit(inputs, weights):
        qml.BasicEntanglerLayers(weights[:wires][None], range(wires))
        for number, pair in enumerate(itertools.permutations(range(wires), 2)):
            qml.IsingZZ(inputs[number % FEATURES] * weights[number % WEIGHTS], pair)
            qml.CRZ(3 * weights[number % WEIGHTS], pair)
            qml.CZ([pair[0], (pair[0] + 1) % wires])
        return [qml.expval(qml.X(0) @ qml.Y(1)), qml.expval(qml.X(wires - 1))]

    check_everywhere(circuit, "default.qubit", 3, oracle, assert_close, monkeypatch)
    layer, inputs = QuantumLayer(circuit, {"weights": WEIGHTS}), torch.rand(1, FEATURES)
    engine = layer._runner(inputs, layer.qnode_weights).engines[0]
    assert len(plan_scans(engine.circuit, engine.steps, engine.wires, False).scans) < 3 * wires


@pytest.mark.parametrize("prepared", [False, True])
def test_every_pauli_plan_is_exact_on_a_noisy_chain(prepared, oracle, assert_close, monkeypatch):
    def circuit(inputs, weights):
        if prepared:
            qml.AmplitudeEmbedding(inputs, [0, 1], normalize=True)
        qml.AngleEmbedding(inputs, range(1, 5), "Y")
        for wire in range(4):
            qml.IsingXX(weights[wire], [wire, wire + 1])
            qml.AmplitudeDamping(weights[4 + wire].sigmoid(), wire)
        return [qml.expval(qml.Z(wire)) for wire in range(5)]

    check_everywhere(circuit, "default.mixed", 2, oracle, assert_close, monkeypatch)
    layer = QuantumLayer(circuit, {"weights": WEIGHTS})
    assert len(layer._runner(torch.rand(1, FEATURES), layer.qnode_weights).engines) == 3


@pytest.mark.parametrize("imaginary", [False, True])
def test_noisy_amplitudes_meet_each_word_as_a_matrix(imaginary, oracle, assert_close, monkeypatch):
    fixed = torch.tensor([0.6, 0.8j if imaginary else 0.8], dtype=torch.complex128)

    def rest(weights):
        qml.StronglyEntanglingLayers(weights[:9].reshape(1, 3, 3), range(3))
        qml.AmplitudeDamping(0.2, 1)
        return [qml.expval(qml.Y(0) @ qml.X(2)), qml.probs([2, 1])]

    def apart(inputs, weights):
        qml.AmplitudeEmbedding(inputs, [2, 0], normalize=True)
        qml.StatePrep(fixed, 1)
        return rest(weights)

    def together(inputs, weights):
        qml.StatePrep(torch.kron(inputs / inputs.norm(), fixed), [2, 0, 1])
        return rest(weights)

    layer = QuantumLayer(apart, {"weights": WEIGHTS}).double()
    inputs, kinds = torch.rand(3, FEATURES, dtype=torch.float64), set()
    expected = oracle(together, layer.qnode_weights, inputs, "default.mixed")
    for runner in each_engine(layer, inputs):
        kinds.add(type(runner.engine(3)))
        for runner.portable, limit in itertools.product([False, True], [2**29, 100]):
            monkeypatch.setattr(memory, "CHUNK_BYTES", limit)  # the second splits the batch
            assert_close(layer, [layer.weights], inputs, expected)
    assert Quadratic in kinds


@pytest.mark.parametrize("wires", [5, 12])
def test_words_that_flip_the_same_wires_share_a_pass(wires, oracle, assert_close, monkeypatch):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs.repeat(3)[:wires], range(wires))
        qml.BasicEntanglerLayers(weights[:wires][None], range(wires), qml.RY)
        pairs = list(itertools.combinations(range(1, wires), 2))[::3]
        words = [first(0) @ qml.Z(a) @ qml.Z(b) for first in (qml.Z, qml.Y) for a, b in pairs]
        return [*map(qml.expval, words), qml.probs([wires - 1, 0]), qml.probs(2)]

    layer, inputs = QuantumLayer(circuit, {"weights": WEIGHTS}), torch.rand(1, FEATURES)
    runner = layer._runner(inputs, layer.qnode_weights)
    runner.engines = [engine := StateVector(runner.trace.circuit)]
    expected = oracle(circuit, layer.qnode_weights, inputs)
    for wide in (False, True):
        monkeypatch.setattr(StateVector, "is_wide", lambda *_, wide=wide: wide)
        assert_close(layer, [layer.weights], inputs, expected)
        assert len(plan_scans(engine.circuit, engine.steps, engine.wires, wide).families) == 2


def test_a_dense_observable_is_summed_in_parts(assert_matches, monkeypatch):
    matrix = unitary_group.rvs(8, random_state=0)

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs * weights, range(3))
        qml.QFT(range(3))
        return qml.expval(qml.Hermitian(matrix + matrix.conj().T, range(3)))

    monkeypatch.setattr(compiled, "_CACHED_OUTPUTS", 0)
    monkeypatch.setattr(compiled, "_TYPICAL_BATCH", 2)
    layer, inputs = QuantumLayer(circuit, {"weights": 3}), torch.rand(5, 3)
    assert_matches(layer, inputs)
    outputs, _ = layer._runner(inputs, layer.qnode_weights)(inputs, layer.qnode_weights, None)
    assert len(outputs.grad_fn.next_functions) == 3


def test_state_vector_memory_does_not_grow_with_depth():
    def circuit(inputs, weights):
        qml.StronglyEntanglingLayers(weights, range(10))
        qml.AngleEmbedding(inputs, range(10))
        return qml.probs(range(10))

    def saved(depth):
        layer, sizes = QuantumLayer(circuit, {"weights": (depth, 10, 3)}), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            layer(torch.rand(8, 10))
        return sum(sizes) - layer.weights.numel()

    assert saved(2) == saved(20) > 8 * 2**10


@pytest.fixture
def two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("samples", [1, 3])
def test_threads_share_a_large_state(samples, assert_matches):
    def circuit(inputs, weights):
        qml.IQPEmbedding(inputs.repeat(2), range(8))
        return random_circuit(1, 16, 60, noisy=False)(inputs, weights)

    layer = QuantumLayer(circuit, {"weights": WEIGHTS})
    inputs = torch.rand(samples, FEATURES)
    runner = layer._runner(inputs, layer.qnode_weights)
    runner.engines = [StateVector(runner.trace.circuit)]
    assert_matches(layer, inputs)
    plan = runner.engines[0]._plans[True]
    assert 2 < len(plan.stages) < len(plan.scans) / 4  # each part passes through many gates


@pytest.mark.usefixtures("two_threads")
def test_threads_share_tiles_and_networks(oracle, assert_close, monkeypatch):
    monkeypatch.setattr(simulator, "_THREAD_NANOSECONDS", 1e-3)
    circuit = random_circuit(3, wires=3, length=10, noisy=False)
    layer, inputs = QuantumLayer(circuit, {"weights": WEIGHTS}), torch.rand(19, FEATURES)
    expected = oracle(circuit, layer.qnode_weights, inputs)
    for _ in each_engine(layer, inputs):
        assert_close(layer, [layer.weights], inputs, expected)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_batch_too_large_to_keep_is_recomputed(backend, assert_matches, monkeypatch):
    monkeypatch.setattr(memory, "CHUNK_BYTES", 100)
    monkeypatch.setattr(compiled, "pauli_plans", lambda *_: [])
    circuit = random_circuit(4, wires=4, length=10, noisy=False)
    layer = QuantumLayer(circuit, {"weights": WEIGHTS}, backend=backend)
    assert_matches(layer, torch.rand(10, FEATURES))
