"""What a QNode holds besides its gates, and what TorchLayer does with it, is kept."""

import warnings
from functools import partial

import pennylane as qml
import pytest
import torch
from torch import nn

from qkzoo.quantum import FallbackWarning, QuantumLayer, SampleMixingWarning

pytestmark = pytest.mark.filterwarnings(
    "error::qkzoo.quantum.FallbackWarning", "error::qkzoo.quantum.SampleMixingWarning"
)


def qnode_of(measure=lambda: qml.expval(qml.Z(1)), device=None, **options):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, [0, 1], "Y")
        qml.RY(w, 0)
        qml.CNOT([0, 1])
        return measure()

    return qml.QNode(circuit, device or qml.device("default.qubit", wires=2), **options)


def both(qnode, **options):
    """Return a TorchLayer and a QuantumLayer with the same weight."""
    kinds = qml.qnn.TorchLayer, partial(QuantumLayer, **options)
    return [kind(qnode, {"w": 1}, {"w": torch.tensor(0.7)}) for kind in kinds]


def assert_same_values_and_gradients(theirs, ours):
    inputs, results = torch.rand(3, 2), []
    for layer in (theirs, ours):
        outputs = layer(inputs)
        results.append((outputs, torch.autograd.grad(outputs.sum(), layer.qnode_weights["w"])))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5)


FLIPS = qml.NoiseModel({qml.noise.op_eq(qml.RY): qml.noise.partial_wires(qml.BitFlip, 0.3)})


@pytest.mark.parametrize("measure", [lambda: qml.expval(qml.Z(0)), lambda: qml.purity([0])])
@pytest.mark.parametrize(
    "with_noise",
    [
        lambda device: qml.add_noise(device, FLIPS),
        lambda device: qml.noise.insert(device, qml.BitFlip, 0.3, "end"),
    ],
)
def test_noise_that_is_attached_to_the_device_applies(with_noise, measure):
    qnode = qnode_of(measure, with_noise(qml.device("default.mixed", wires=2)))
    with pytest.warns(FallbackWarning, match="noise of its own"):
        assert_same_values_and_gradients(*both(qnode))


@pytest.mark.filterwarnings("ignore:Setting shots on device")
def test_a_backend_keeps_its_shots_unless_the_layer_has_its_own():
    device = qml.device("default.qubit", shots=1, seed=0)
    layer, inputs = both(qnode_of(), backend=device)[1], torch.ones(40, 2)
    assert layer(inputs).unique().tolist() == [-1, 1]
    layer.shots = 2
    assert layer(inputs).unique().tolist() == [-1, 0, 1]


@pytest.mark.parametrize("backend", ["auto", "default.qubit", qml.device("default.qubit")])
def test_the_qnodes_way_to_differentiate_is_kept(backend):
    warnings.simplefilter("ignore", FallbackWarning)
    qnode = qnode_of(diff_method="finite-diff", gradient_kwargs={"h": 0.5})  # far from exact
    assert_same_values_and_gradients(*both(qnode, backend=backend))


def test_a_backend_without_backpropagation_still_gives_the_exact_gradient():
    qnode = qnode_of(diff_method="backprop")
    assert_same_values_and_gradients(*both(qnode, backend="lightning.qubit"))


@pytest.mark.parametrize("noise", [None, {"dropout": 0.1}])
@pytest.mark.parametrize("backend", ["auto", "default.qubit"])
def test_a_tuple_of_unequal_measurements_is_joined_as_a_list_is(backend, noise):
    def measure():  # six numbers, which would divide into three parts
        return qml.probs([0, 1]), qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    inputs = torch.rand(5, 2)
    ours = both(qnode_of(measure), backend=backend, noise=noise)[1]
    listed = both(qnode_of(lambda: list(measure())), noise=noise)[1]
    torch.testing.assert_close(ours(inputs), listed(inputs))


@pytest.mark.parametrize("backend", ["auto", "default.qubit"])
def test_a_tuple_of_equal_lists_is_stacked(backend):
    def measure():
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))], [qml.probs(1)]

    assert_same_values_and_gradients(*both(qnode_of(measure), backend=backend))


@pytest.mark.parametrize("wrap", [nn.Parameter, lambda weight: 2 * weight.requires_grad_()])
def test_a_weight_that_is_assigned_is_used(wrap):
    layers = both(qnode_of())
    for layer in layers:
        layer(torch.rand(3, 2))
        layer.qnode_weights["w"] = wrap(torch.tensor(-0.4))
    assert_same_values_and_gradients(*layers)


def test_an_assigned_parameter_is_the_layers_own():
    layer, weight = both(qnode_of())[1], nn.Parameter(torch.tensor(2.0))
    layer.qnode_weights["w"] = torch.tensor(1.0)
    layer.qnode_weights = {"w": weight}
    assert layer.qnode_weights["w"] is weight
    assert layer.state_dict() == {"w": 2}
    with pytest.raises(ValueError, match="'v'"):
        layer.qnode_weights["v"] = weight


def test_a_weight_of_another_shape_is_traced_again(assert_matches):
    def circuit(inputs, w):
        qml.BasicEntanglerLayers(w * inputs, [0, 1])
        return qml.expval(qml.Z(0))

    layer, inputs = QuantumLayer(circuit, {"w": (1, 2)}), torch.rand(1, 2)
    layer(inputs)
    layer.qnode_weights["w"] = nn.Parameter(torch.rand(3, 2))
    assert_matches(layer, inputs)


def embedding(angles):
    def circuit(inputs):
        for wire in range(2):
            qml.RY(angles(inputs, wire), wire)
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    return qml.QNode(circuit, qml.device("default.qubit"))


@pytest.mark.parametrize("backend", ["auto", "default.qubit"])
@pytest.mark.parametrize(
    ("angles", "samples"),
    [
        (lambda x, i: x[..., i] / x.max(), 3),
        (lambda x, i: x[..., i] - x.min(), 3),
        (lambda x, i: x[..., i] / x.norm(), 3),
        (lambda x, i: x[..., i] + x[0][1], 3),
        (lambda x, i: x[i], 2),
    ],
)
def test_a_circuit_that_would_mix_samples_says_so_once(angles, samples, backend):
    qnode, inputs = embedding(angles), torch.rand(samples, 2)
    layer, theirs = QuantumLayer(qnode, {}, backend=backend), qml.qnn.TorchLayer(qnode, {})
    alone = torch.cat([layer(row[None]) for row in inputs])
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        together = layer(inputs)
        layer(inputs.double())
    assert [warning.category for warning in seen] == [SampleMixingWarning]
    torch.testing.assert_close(together, alone)
    assert not together.allclose(theirs(inputs), atol=1e-3)


@pytest.mark.parametrize("samples", [2, 3])
def test_a_circuit_that_keeps_samples_apart_says_nothing(samples):
    qnode, inputs = embedding(lambda x, i: x[..., i] / x.norm(dim=-1)), torch.rand(samples, 2)
    expected = qml.qnn.TorchLayer(qnode, {})(inputs)
    torch.testing.assert_close(QuantumLayer(qnode, {})(inputs), expected)


def test_angles_for_each_sample_from_outside_are_refused():
    shifts = torch.rand(4)
    layer = QuantumLayer(embedding(lambda x, i: x[..., i] + shifts), {})
    with pytest.warns(FallbackWarning), pytest.raises(ValueError, match="features of inputs"):
        layer(torch.rand(4, 2))
