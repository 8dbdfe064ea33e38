"""Every model that the zoo exports is enrolled here."""

import json
from pathlib import Path

import onnx
import onnxruntime
import pennylane as qml
import pytest
import torch

from qkzoo import zoo
from qkzoo.export import export_network, random_inputs
from qkzoo.quantum import QuantumLayer

MODELS = [kind for kind in vars(zoo).values() if isinstance(kind, type)]
MODELS = [kind for kind in MODELS if issubclass(kind, zoo.Classifier) and kind != zoo.Classifier]
# Tracing is slow, so the models are small, and each takes on one of the awkward cases too.
OPTIONS = {
    zoo.BackboneClassifier: {
        "backbone": "small_cnn",
        "head": {"kind": "quantum", "wires": 2, "layers": 1, "init": "uniform"},
        "shots": 10,
    },
    zoo.CircuitClassifier: {"features": 2, "entangle": False},
    zoo.CKAN: {"channels": [2], "hidden": []},
    zoo.CNN: {"channels": [2]},
    zoo.CNNKAN: {"channels": [2], "num_features": 4, "hidden": []},
    zoo.FQKAN: {"components": 2, "layers": 1, "backend": "default.qubit"},
    zoo.HNNQCn: {"backbone": "small_cnn", "trainable": True},
    zoo.HQKAN: {"components": 2, "hidden": [], "wires": 2, "layers": 1, "noise": "manila"},
    zoo.KANClassifier: {"hidden": [[1, 1]], "basis": "chebyshev"},
    zoo.QCNN: {
        "components": 2,
        "layers": 2,
        "reupload": True,
        "noise": {"layer": {"amplitude_damping": 0.2}, "dropout": 0.1},
    },
    zoo.QKAN: {"components": 1, "hidden": [[0, 1]], "degree": 2, "layout": "tree"},
}


def run(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return torch.from_numpy(session.run(["probabilities"], {"input": inputs.numpy()})[0])


def assert_matches(model, inputs, path="model.onnx"):
    expected = model(inputs.to(model.dtype)).detach().softmax(1).float()
    assert expected.std(0).max() > 1e-3
    for batch in (1, 7, len(inputs)):
        torch.testing.assert_close(run(path, inputs[:batch]), expected[:batch], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", MODELS, ids=lambda kind: kind.__name__)
def test_one_file_of_standard_operators_gives_the_exact_probabilities(build, kind):
    model, inputs = build(kind, (3, 8, 8), 2 + (kind is not zoo.QKAN), **OPTIONS.get(kind, {}))
    export_network(model, "model.onnx")

    assert [path.name for path in Path().iterdir()] == ["model.onnx"]
    network = onnx.load("model.onnx")
    assert {node.domain for node in network.graph.node} == {""}
    assert not any(node.metadata_props for node in network.graph.node)
    facts = {entry.key: entry.value for entry in network.metadata_props}
    assert json.loads(facts["class_names"]) == model.class_names
    for layer in model.modules():
        if isinstance(layer, QuantumLayer):
            assert layer.shots == OPTIONS.get(kind, {}).get("shots")
            layer.shots = None
    assert_matches(model, inputs)


def test_a_pruned_float64_kan_exports_with_every_symbolic_function(symbolic_kan):
    model, inputs = symbolic_kan
    export_network(model.double(), "model.onnx", inputs=inputs)
    assert model.dtype == torch.float64
    assert_matches(model, inputs)


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
    qml.CRX(weights.sum() * inputs.norm(), [0, 1])
    return [qml.expval(qml.Y(1)), qml.probs(0)]


class Own(zoo.Classifier):
    def __init__(self, input_shape, num_classes, branches=False):
        super().__init__(input_shape, num_classes)
        self.circuit, self.branches = QuantumLayer(amplitudes, {"weights": 2}), branches

    def forward(self, inputs):
        return self.circuit(-inputs if self.branches and inputs.sum() < 0 else inputs)


def test_a_users_own_circuit_exports(build):
    model, inputs = build(Own, (4,))
    export_network(model, "model.onnx", inputs=inputs)
    assert_matches(model, inputs)


def test_a_model_that_branches_on_its_input_is_refused_in_one_line(build):
    model, _ = build(Own, (4,), branches=True)
    with pytest.raises(ValueError, match=r"^this Own cannot be converted to onnx .*more$"):
        export_network(model, "model.onnx")


class Drifting(zoo.Classifier):
    def __init__(self, input_shape, num_classes):
        super().__init__(input_shape, num_classes)
        self.linear = torch.nn.Linear(input_shape[0], num_classes)

    def forward(self, inputs):
        return self.linear(inputs + 0.01 * torch.compiler.is_exporting())


def test_a_file_that_disagrees_is_not_kept_and_replaces_nothing(build):
    Path("model.onnx").write_text("earlier")
    with pytest.raises(ValueError, match="disagrees"):
        export_network(build(Drifting, (4,))[0], "model.onnx")
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_int8_rounds_the_weights_and_keeps_the_splines_arithmetic_in_float(cnn_kan):
    model, inputs, labels = cnn_kan
    report = export_network(model, "model.onnx", "onnx", inputs[20:], labels[20:], inputs[:20])

    graph = onnx.load("model.onnx").graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    fed_in_int8 = [makers[node.input[0]] == "DequantizeLinear" for node in products]
    assert fed_in_int8 == [True, True, False]
    large = [tensor for tensor in graph.initializer if torch.Size(tensor.dims).numel() > 400]
    assert {tensor.data_type for tensor in large} == {onnx.TensorProto.INT8}
    received = run("model.onnx", inputs[20:])
    errors = (received - model(inputs[20:]).softmax(1)).abs().amax(1).detach()
    assert 0 < report.mean_error == pytest.approx(errors.mean().item(), rel=0.01)
    assert report.accuracies[1] == pytest.approx(
        (received.argmax(1) == labels[20:]).double().mean()
    )
    assert report.size == Path("model.onnx").stat().st_size


def entangling(inputs, weights):
    qml.AngleEmbedding(inputs, range(2))
    qml.StronglyEntanglingLayers(weights, range(3))
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


class LinearThenCircuit(zoo.Classifier):
    def __init__(self, input_shape, num_classes):
        super().__init__(input_shape, num_classes)
        self.linear = torch.nn.Linear(torch.Size(input_shape).numel(), 2)
        self.circuit = QuantumLayer(entangling, {"weights": (2, 3, 3)})

    def forward(self, inputs):
        return self.circuit(self.linear(inputs.flatten(1)))


@pytest.mark.parametrize(
    ("kind", "options", "in_int8", "stored"),
    [
        # PCA, a KAN, a circuit and its readout.
        (zoo.HQKAN, {"components": 3, "hidden": [], "wires": 2, "layers": 2}, 0, 2),
        # PCA, and the sums of the wires of each layer.
        (zoo.QKAN, {"components": 2, "hidden": [2], "degree": 1}, 0, 1),
        # A linear layer, and a circuit whose gates become matrix products.
        (LinearThenCircuit, {}, 1, 0),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_int8_leaves_circuits_their_readout_and_pca_in_float(build, kind, options, in_int8, stored):
    model, inputs = build(kind, (3, 8, 8), **options)
    export_network(model, "model.onnx", "onnx", inputs[20:], calibration=inputs)

    graph = onnx.load("model.onnx").graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    assert sum(makers.get(node.input[0]) == "DequantizeLinear" for node in products) == in_int8
    assert sum(tensor.name.endswith(".levels") for tensor in graph.initializer) == stored
    expected = model(inputs).softmax(1)
    assert (run("model.onnx", inputs) - expected).abs().mean() < 0.1 * expected.std(0).mean()


def test_random_vectors_are_on_the_scale_of_the_training_data(build):
    model, _ = build(zoo.KANClassifier, (4,))
    model.standardize.mean.fill_(1000)
    assert 1 < model.features(random_inputs(model)).abs().max() < 2.1
