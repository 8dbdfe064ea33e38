"""QuantumLayer as a torch module, and as a replacement for TorchLayer."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn

from qkzoo.quantum import FallbackWarning, QuantumLayer, memory

pytestmark = pytest.mark.filterwarnings(
    "error::qkzoo.quantum.FallbackWarning", "ignore::qkzoo.quantum.SampleMixingWarning"
)

SHAPES = {"weights": (2, 3, 3), "bias": 1}


def gates(inputs, weights, bias):
    qml.AngleEmbedding(inputs, range(3))
    qml.StronglyEntanglingLayers(weights, range(3))
    qml.RY(bias, 0)


@qml.qnode(qml.device("default.qubit", wires=3))
def circuit(inputs, weights, bias):
    gates(inputs, weights, bias)
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


def returning(measure, device="default.qubit", **options):
    def function(inputs, weights, bias):
        gates(inputs, weights, bias)
        return measure()

    return qml.QNode(function, qml.device(device, **options))


class Faulty(qml.devices.DefaultQubit):
    name = "vendor.faulty"

    def execute(self, circuits, execution_config=None):
        return tuple(0.9 * result for result in super().execute(circuits, execution_config))


class Model(nn.Module):
    def __init__(self, closure):
        super().__init__()
        self.wire = 0
        local = lambda inputs, weights, bias: self.circuit(inputs, weights, bias)  # noqa: E731
        self.layer = QuantumLayer(local if closure else self.circuit, SHAPES)

    def circuit(self, inputs, weights, bias):
        gates(inputs, weights, bias)
        return qml.expval(qml.Z(self.wire))

    def forward(self, inputs):
        return self.layer(inputs)


@pytest.fixture
def layer():
    return QuantumLayer(circuit, SHAPES)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (5, 3), (2, 4, 3)])
@pytest.mark.parametrize(
    "measure",
    [
        lambda: qml.expval(qml.Z(0)),
        lambda: [qml.expval(qml.Z(0))],
        lambda: (qml.expval(qml.Z(0)),),
        lambda: (qml.expval(qml.Z(0)), qml.var(qml.X(1))),
        lambda: (qml.probs(0), qml.probs(2)),
        lambda: [qml.expval(qml.Z(0)), qml.probs([2, 1])],
        lambda: qml.probs(),
    ],
)
def test_it_replaces_torchlayer(measure, shape):
    qnode = returning(measure, wires=[2, 0, 3, 1])
    torch.manual_seed(1)
    theirs = qml.qnn.TorchLayer(qnode, SHAPES)
    torch.manual_seed(1)
    ours = QuantumLayer(qnode, SHAPES)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    inputs = torch.rand(shape)
    torch.testing.assert_close(ours(inputs), theirs(inputs))


def test_init_method_takes_functions_and_tensors():
    layer = QuantumLayer(circuit, SHAPES, {"weights": nn.init.ones_, "bias": torch.tensor(3.0)})
    assert layer.weights.eq(1).all()
    assert layer.bias == 3
    assert QuantumLayer(circuit, SHAPES, nn.init.zeros_).bias == 0


@pytest.mark.parametrize("backend", ["auto", "default.qubit"])
@pytest.mark.parametrize("feature", [lambda x, i: x[i], lambda x, i: x[:, i], lambda x, i: x.T[i]])
def test_every_way_to_index_a_feature_gives_each_sample_its_own(feature, backend):
    def indexed(inputs):
        for wire in range(3):
            qml.RX(feature(inputs, wire), wire)
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    inputs = torch.rand(3, 3)  # square, where PennyLane would read the batch axis silently
    torch.testing.assert_close(QuantumLayer(indexed, {}, backend=backend)(inputs), inputs.cos())


def test_on_pennylane_samples_cannot_see_each_other():
    def scaled(inputs):
        qml.AngleEmbedding(inputs / inputs.max(), range(2))
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    inputs = torch.tensor([[1, 0.5], [0.2, 0.1], [0.3, 1]])  # The outer two hold the largest value.
    outputs = QuantumLayer(scaled, {}, backend="default.qubit")(inputs)
    torch.testing.assert_close(outputs, (inputs / inputs.amax(1, keepdim=True)).cos())


def test_on_pennylane_a_batch_is_one_call_of_the_function():
    shapes = []

    def counted(inputs, weights, bias):
        shapes.append(inputs.shape)
        return circuit.func(inputs, weights, bias)

    layer = QuantumLayer(counted, SHAPES, backend="default.qubit")
    layer(torch.rand(2, 3))
    shapes.clear()
    layer(torch.rand(6, 3))
    assert shapes == [(6, 3)]


def test_precision_follows_the_inputs(layer):
    inputs = torch.randint(3, (4, 3))
    expected = layer(inputs.float())
    assert layer(inputs.double()).dtype == torch.float64
    torch.testing.assert_close(layer(inputs.to(torch.uint8)), expected)
    torch.testing.assert_close(layer(inputs.bfloat16()), expected.bfloat16())


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_first_call_may_come_in_any_mode(context, backend, assert_matches):
    def function(inputs, weights, bias):
        return circuit.func(inputs.flip(-1).sin() @ weights[0], weights, bias)

    layer, inputs = QuantumLayer(function, SHAPES, backend=backend), torch.rand(2, 3)
    with context():
        outputs = layer(inputs)
    torch.testing.assert_close(outputs, layer(inputs))
    assert_matches(layer, inputs)


def test_empty_and_strided_batches(layer):
    assert layer(torch.empty(0, 3)).shape == (0, 3)
    inputs = torch.rand(3, 20).T[::2]
    torch.testing.assert_close(layer(inputs), layer(inputs.contiguous()))


@pytest.mark.parametrize("shots", [None, 10])
@torch.no_grad()
def test_a_nan_stays_in_its_own_sample(layer, shots):
    inputs, layer.shots = torch.rand(4, 3), shots
    inputs[1, 0] = torch.nan
    assert layer(inputs).isnan().any(1).tolist() == [False, True, False, False]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "build", [lambda: QuantumLayer(circuit, SHAPES), lambda: Model(False), lambda: Model(True)]
)
def test_a_copy_gives_the_same_numbers_from_its_own_weights(build, duplicate):
    model, inputs = build(), torch.rand(2, 3)
    expected = model(inputs)
    twin = duplicate(model)
    nn.init.zeros_(next(model.parameters()))
    torch.testing.assert_close(twin(inputs), expected)


def test_weights_are_read_from_the_module_on_every_call(layer):
    other, inputs, file = QuantumLayer(circuit, SHAPES), torch.rand(2, 3), io.BytesIO()
    layer(inputs)
    swapped = torch.func.functional_call(layer, other.state_dict(), inputs)
    torch.testing.assert_close(swapped, other(inputs))
    torch.save(other.state_dict(), file)
    layer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True), assign=True)
    torch.testing.assert_close(layer(inputs), other(inputs))


@pytest.mark.parametrize("noise", [None, "manila"])
def test_no_tensor_is_left_on_the_cpu(noise):
    layer = QuantumLayer(circuit, SHAPES, noise=noise).to("meta")
    layer(torch.rand(5, 3, device="meta")).sum().backward()
    assert layer.weights.grad.is_meta


@pytest.mark.parametrize("noise", [None, {"gate": {"amplitude_damping": 0.1}}])
def test_second_derivatives_are_right(noise):
    layer = QuantumLayer(circuit, SHAPES, noise=noise).double()
    inputs = torch.rand(2, 3, dtype=torch.float64, requires_grad=True)

    def function(inputs, bias):
        return torch.func.functional_call(layer, {"bias": bias}, inputs)

    assert torch.autograd.gradgradcheck(function, (inputs, layer.bias), fast_mode=True)


def test_torch_compile_leaves_the_layer_to_its_kernels(layer):
    inputs = torch.rand(2, 3)
    compiled = torch.compile(nn.Sequential(nn.Tanh(), layer), backend="eager")
    assert compiled(inputs).equal(layer(inputs.tanh()))


def test_jacobians_agree_however_they_are_taken(layer):
    inputs = torch.rand(2, 3)
    forward = torch.func.jacfwd(layer)(inputs)
    for vectorize in (False, True):
        jacobian = torch.autograd.functional.jacobian(layer, inputs, vectorize=vectorize)
        torch.testing.assert_close(jacobian, forward)
    torch.testing.assert_close(torch.vmap(layer)(inputs), layer(inputs))


@pytest.mark.parametrize("noise", [None, "manila"])
def test_export_gives_a_real_graph_for_any_batch_size(noise):
    def function(inputs, weights, bias):
        qml.AmplitudeEmbedding(inputs, [1, 2], pad_with=0.1)
        return circuit.func(inputs.clamp(-0.9, 0.9).arccos(), weights, bias)

    layer, batch = QuantumLayer(function, SHAPES, noise=noise), torch.export.Dim("batch")
    program = torch.export.export(layer, (torch.rand(4, 3),), dynamic_shapes=[{0: batch}])
    values = [node.meta.get("val") for node in program.graph.nodes]
    assert not any(value.is_complex() for value in values if isinstance(value, torch.Tensor))
    for inputs in (torch.rand(1, 3), torch.rand(7, 3)):
        torch.testing.assert_close(program.module()(inputs), layer(inputs))


@pytest.mark.parametrize("backend", ["default.qubit", "lightning.qubit", "default.mixed"])
def test_a_backend_runs_the_same_layer(backend, assert_matches):
    layer = QuantumLayer(circuit.func, SHAPES, backend=backend)
    assert_matches(layer, torch.rand(3, 3))
    assert backend in layer.summary(torch.rand(3, 3)).engine


def test_qiskit_aer_runs_the_same_layer(layer):
    pytest.importorskip("pennylane_qiskit")
    inputs = torch.rand(2, 3)
    expected = layer(inputs)
    layer.backend, layer.shots = "qiskit.aer", 20_000
    torch.testing.assert_close(layer(inputs), expected, atol=0.05, rtol=0)


def test_a_transform_of_the_qnode_is_applied():
    noisy = qml.noise.insert(returning(qml.probs, "default.mixed"), qml.BitFlip, 0.1, "end")
    layer, inputs = QuantumLayer(noisy, SHAPES), torch.rand(3)
    torch.testing.assert_close(layer(inputs), noisy(inputs, **layer.qnode_weights).float())


@pytest.mark.parametrize(
    ("qnode", "cause"),
    [
        (
            qml.transforms.split_non_commuting(returning(lambda: qml.expval(qml.X(0) + qml.Z(0)))),
            "transform",
        ),
        (
            qml.QNode(returning(qml.probs).func, Faulty()),
            "noise of its own",
        ),
        (returning(lambda: qml.purity([0])), "PurityMP"),
    ],
)
def test_a_qnode_that_does_more_than_its_gates_runs_as_it_is(qnode, cause):
    layer, inputs = QuantumLayer(qnode, SHAPES), torch.rand(2, 3)
    expected = torch.stack([qnode(row, **layer.qnode_weights) for row in inputs])
    with pytest.warns(FallbackWarning, match=cause):
        torch.testing.assert_close(layer(inputs), expected.float())


@pytest.mark.parametrize("draw", [np.random.default_rng(0).random, lambda: torch.rand(())])
def test_a_random_circuit_is_not_frozen(draw):
    def function(inputs):
        qml.RX(inputs[0] + draw(), 0)
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(function, {})
    with pytest.warns(FallbackWarning):
        assert layer(torch.ones(1)) != layer(torch.ones(1))


def test_outside_tensors_are_not_frozen():
    scale = torch.ones(())

    def function(inputs):
        qml.RX(inputs[0] * scale, 0)
        return qml.expval(qml.Z(0))

    layer, one = QuantumLayer(function, {}), torch.ones(1)
    layer(one)
    scale.fill_(2)
    torch.testing.assert_close(layer(one), scale.cos())
    scale.requires_grad_()
    with pytest.warns(FallbackWarning, match="trainable tensor"):
        layer(one).backward()
    torch.testing.assert_close(scale.grad, -scale.sin())


def test_summary_drawing_and_tape(layer):
    inputs = torch.rand(2, 3)
    summary = layer.summary(inputs)
    assert (summary.wires, summary.depth, summary.parameters) == (3, 9, 19)
    assert summary.gates == {"RX": 3, "Rot": 6, "CNOT": 6, "RY": 1}
    assert summary.engine == "state vector"
    assert f"RX({inputs[0, 0]:.2f})" in layer.draw(inputs)
    (results,) = qml.execute([layer.tape(inputs[1])], qml.device("default.qubit"))
    np.testing.assert_allclose(results, layer(inputs[1]).detach(), atol=1e-6)


def test_a_tree_of_hundreds_of_wires_is_exact():
    def tree(inputs):
        qml.AngleEmbedding(inputs, range(255), "Y")
        for child in range(254, 0, -1):
            qml.CNOT([child, (child - 1) // 2])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(254))]

    inputs = torch.rand(3, 255, dtype=torch.float64) / 4
    expected = torch.stack([inputs.cos().prod(1), inputs[:, 254].cos()], dim=1)
    torch.testing.assert_close(QuantumLayer(tree, {})(inputs), expected)


@pytest.mark.parametrize("backend", ["auto", "default.qubit"])
def test_a_circuit_too_large_for_memory_is_refused_with_the_estimate(backend):
    def wide(inputs, weights):
        qml.StronglyEntanglingLayers(weights * inputs, range(44))
        return qml.expval(qml.Z(0))

    with pytest.raises(MemoryError, match=r"needs about \S+ GiB"):
        QuantumLayer(wide, {"weights": (6, 44, 3)}, backend=backend)(torch.rand(1))


def test_a_noisy_circuit_too_deep_to_train_is_refused_before_it_runs(monkeypatch):
    def deep(inputs, weights):
        qml.BasicEntanglerLayers(weights * inputs, range(12))
        return qml.expval(qml.Z(0))

    layer = QuantumLayer(deep, {"weights": (60, 12)}, noise={"layer": {"bit_flip": 0.1}})
    monkeypatch.setattr(memory, "memory_of", lambda device: 2**34)
    with pytest.raises(MemoryError, match="GiB"):
        layer(torch.rand(1))


@pytest.mark.parametrize(
    ("shape", "message"), [((2**40, 3), "fewer samples"), ((1, 2**40), "features")]
)
def test_a_batch_too_large_for_memory_is_refused(layer, shape, message):
    with pytest.raises(MemoryError, match=message):
        layer(torch.rand(()).expand(shape))


def embedding(template, **options):
    def function(inputs):
        template(inputs, range(2), **options)
        return qml.expval(qml.Z(0))

    return QuantumLayer(function, {})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuantumLayer(circuit, {"weights": 3}), "bias"),
        (lambda: QuantumLayer(circuit, SHAPES, {"bias": nn.init.ones_}), "lacks 'weights'"),
        (lambda: QuantumLayer(circuit, SHAPES, shots=0), "shots"),
        (lambda: QuantumLayer(circuit, SHAPES, shots=float("inf")), "shots"),
        (lambda: QuantumLayer(circuit, {**SHAPES, "bias": -1}), "weight_shapes"),
        (lambda: QuantumLayer(circuit, SHAPES)(np.ones(3)), "tensor"),
        (lambda: QuantumLayer(circuit, SHAPES, backend="default.qbit"), "default.qbit"),
        (lambda: QuantumLayer(lambda inputs, shots: 0, {"shots": 1}), "cannot be called"),
        (lambda: QuantumLayer(lambda inputs: None, {})(torch.ones(1)), "return measurements"),
        (lambda: QuantumLayer(circuit, SHAPES)(torch.rand(2, 5)), "5 features"),
        (lambda: embedding(qml.AmplitudeEmbedding)(torch.ones(4)), "norm 1"),
        (lambda: embedding(qml.AmplitudeEmbedding, normalize=True)(torch.zeros(4)), "zeros"),
        (lambda: embedding(qml.BasisEmbedding)(torch.tensor([[0, 1], [2, 0]])), "zeros and ones"),
        (lambda: embedding(qml.BasisEmbedding)(torch.tensor([[0, 1], [0.5, 0]])), "zeros and ones"),
    ],
)
def test_bad_input_gets_one_line(call, message):
    with pytest.raises(ValueError, match=message) as error:
        call()
    assert "\n" not in str(error.value)


def test_importing_the_package_loads_neither_pennylane_nor_numba():
    code = "import sys, qkzoo.quantum; sys.exit(bool({'pennylane', 'numba'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
