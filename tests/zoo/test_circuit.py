import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

import qkzoo as library
from qkzoo import zoo
from qkzoo.analysis.results import Features
from qkzoo.errors import InputError
from qkzoo.experiments.controls import twin
from qkzoo.layers.mlp import count_parameters
from qkzoo.quantum import QuantumLayer
from qkzoo.references import Reference
from qkzoo.zoo import CircuitClassifier

SHAPES = {"weights": [1, 2, 3]}
MINE = """
import pennylane as qml

@qml.qnode(qml.device("default.qubit", wires=2))
def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, range(2))
    qml.StronglyEntanglingLayers(weights, range(2))
    return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))
"""


def circuit_of(embedding, **options):
    def circuit(inputs, weights):
        embedding(inputs, range(2), **options)
        qml.StronglyEntanglingLayers(weights, range(2))
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    return circuit


def separable(inputs, weights):
    qml.AngleEmbedding(inputs * weights.sum(), range(2))
    return qml.probs()


ANGLES, AMPLITUDES = circuit_of(qml.AngleEmbedding), circuit_of(qml.AmplitudeEmbedding)


def blobs(features, classes=2):
    """Classes on a line through the mean, in units that no circuit could take as they are."""
    labels = np.arange(60) % classes
    noise = np.random.default_rng(0).normal(size=(60, features))
    return 1000 * (noise + 6 * labels[:, None] * (-1) ** np.arange(features)) + 1e4, labels


@pytest.mark.parametrize(
    ("circuit", "features", "classes", "components"),
    [(ANGLES, 2, 2, None), (ANGLES, 9, 3, 2), (AMPLITUDES, 3, 3, None), (AMPLITUDES, 9, 2, 4)],
)
def test_it_learns_features_of_any_scale(calibrate, circuit, features, classes, components):
    torch.manual_seed(0)
    inputs, labels = map(torch.tensor, blobs(features, classes))
    model = calibrate(CircuitClassifier([features], classes, circuit, SHAPES), inputs.float())
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(80):
        optimizer.zero_grad()
        model.objective(inputs.float(), labels).backward()
        optimizer.step()
    assert model(inputs.float()).argmax(1).eq(labels).float().mean() > 0.9
    assert model.features_used() == Features(components=components)
    assert model(torch.full((1, features), -1e9)).isfinite().all()


@pytest.mark.parametrize(
    ("scaling", "expected"), [("auto", [0, torch.pi]), ("unit", [0, 1]), ("none", [-3, 5])]
)
def test_scaling_sets_the_range_of_the_inputs(calibrate, scaling, expected):
    inputs = torch.tensor([[-3.0], [5.0]])
    model = calibrate(CircuitClassifier([1], 2, ANGLES, SHAPES, 2, scaling), inputs)
    torch.testing.assert_close(model.inputs(inputs), torch.tensor([expected, [0.0, 0.0]]).T)


def test_a_tuple_of_measurements_keeps_samples_apart_on_any_backend():
    ours, theirs = (
        CircuitClassifier([2], 3, ANGLES, SHAPES, backend=backend, noise={"dropout": 0.1})
        for backend in ("auto", "default.mixed")
    )
    theirs.load_state_dict(ours.state_dict())
    inputs = torch.tensor([[0.1, 0.9], [-0.5, 0.3], [0.7, -0.8]])
    torch.testing.assert_close(ours(inputs), torch.cat([theirs(row[None]) for row in inputs]))


def test_its_twins_have_no_circuit_or_no_entanglement_and_can_be_pickled():
    qnode = qml.QNode(ANGLES, qml.device("default.qubit", wires=2))
    model, inputs = CircuitClassifier([5], 2, qnode, SHAPES), torch.ones(3, 5)
    classical, unentangled = (
        CircuitClassifier([5], 2, qnode, SHAPES, **changes) for changes in model.twins().values()
    )
    assert model.missing_twins() == classical.missing_twins() == []
    assert not any(isinstance(part, QuantumLayer) for part in classical.modules())
    assert count_parameters(classical) == pytest.approx(count_parameters(model), abs=3)
    assert unentangled.head.circuit.summary(inputs[:, :2]).gates == {"RX": 2, "Rot": 2}
    assert pickle.loads(pickle.dumps(unentangled))(inputs).equal(unentangled(inputs))


def head_of(circuit):
    own = {"class_path": Reference.to(circuit), "weight_shapes": SHAPES}
    return {"backbone": "small_cnn", "head": {"kind": "quantum", "wires": 2, "circuit": own}}


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        (CircuitClassifier, {"circuit": AMPLITUDES, "weight_shapes": SHAPES}, "as amplitudes"),
        (CircuitClassifier, {"circuit": separable, "weight_shapes": SHAPES}, "no entangling gate"),
        (zoo.BackboneClassifier, head_of(separable), "no entangling gate"),
        (zoo.HNNQCn, head_of(separable), "no entangling gate"),
        (zoo.HNNQCn, {"backbone": "small_cnn"}, "random filters"),
        (zoo.QCNN, {"components": 1}, "no entangling gate"),
        (zoo.HQKAN, {"wires": 1}, "no entangling gate"),
        (zoo.QKAN, {}, "no entangling gate"),
    ],
)
def test_a_model_without_an_unentangled_twin_says_why(kind, options, reason):
    model = kind((1, 8, 8), 2, **options)
    (note,) = model.missing_twins()
    assert "no entanglement" not in model.twins()
    assert note.startswith("has no “no entanglement” twin, as ")
    assert reason in note


def test_a_heads_twin_keeps_a_function_that_cannot_be_imported():
    options = head_of(ANGLES)
    changes = zoo.BackboneClassifier((1, 8, 8), 2, **options).twins()["no entanglement"]
    config = twin({"model": {"init_args": options}, "stages": None}, changes)
    model = zoo.BackboneClassifier((1, 8, 8), 2, **config["model"]["init_args"])
    assert model.head.classifier.circuit.summary(torch.ones(1, 2)).gates == {"RX": 2, "Rot": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"circuit": None}, "give --model.circuit"),
        ({"circuit": "nowhere.circuit"}, "cannot be imported"),
        ({"circuit": "circuit"}, "an import path such as"),
        ({"circuit": "math.pi"}, "not a function"),
        ({"circuit": {"path": "a.b"}}, "takes a function or its import path"),
        ({"circuit": lambda x, weights: None}, "must take `inputs`"),
        ({"circuit": lambda inputs, weights: None}, "must return measurements"),
        ({"circuit": lambda inputs, weights: qml.probs(0)}, "ignores its inputs"),
        ({"weight_shapes": None}, "missing a required argument: 'weights'"),
        ({"weight_shapes": [1, 2, 3]}, "must map names to shapes"),
        ({"weight_shapes": {"weights": [1, 5, 3]}}, "second dimension of length 2"),
        ({"features": 0}, "at least 1"),
        ({"features": 3}, "fails on inputs of 3 features"),
        ({"scaling": "big"}, "auto, angles, unit, amplitudes, none"),
        ({"scaling": "none"}, "takes 2 of the data's 6 features"),
        ({"circuit": AMPLITUDES, "entangle": False}, "as amplitudes"),
    ],
)
def test_a_mistake_is_refused_in_one_line(options, message):
    with pytest.raises(InputError, match=message) as refusal:
        CircuitClassifier([6], 2, **{"circuit": ANGLES, "weight_shapes": SHAPES} | options)
    assert "\n" not in str(refusal.value)


@pytest.fixture
def trained(qkzoo, tiny, monkeypatch):
    Path("own_model.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path.cwd())
    options = "--model CircuitClassifier --model.circuit own_model.circuit"
    qkzoo(f"fit {tiny} {options} --out run --model.weight_shapes", json.dumps(SHAPES))
    del sys.modules["own_model"]
    yield "--ckpt_path run/best.ckpt"
    sys.modules.pop("own_model", None)


def test_every_command_takes_its_checkpoint_with_trust(qkzoo, trained, shapes):
    assert "--trust own_model" in qkzoo.refuses(f"test {trained}")
    assert "own_model" not in sys.modules
    trusted = f"{trained} --trust own_model"
    qkzoo(f"test {trusted} --out again")
    assert qkzoo.metrics("again")["test"] == qkzoo.metrics("run")["test"]
    qkzoo(f"predict {trusted} --input {shapes} --out new.csv")
    assert len(pd.read_csv("new.csv")) == 90
    qkzoo(f"export {trusted} --format qasm --out model.qasm")
    assert "cx q[0],q[1];" in Path("model.qasm").read_text()
    qkzoo(f"export {trusted} --format onnx --out model.onnx")
    assert "parameters" in qkzoo(f"profile {trusted}").lower()
    qkzoo(f"explain {trusted} --out explained")
    assert any("CNOT" in path.read_text() for path in Path("explained").glob("*.txt"))


@pytest.mark.parametrize(
    "circuit", [{"class_path": "own_model.circuit"}, '{class_path: "own_model\\x2Ecircuit"}']
)
def test_no_spelling_of_the_circuit_escapes_the_trust_check(qkzoo, trained, circuit):
    content = torch.load("run/best.ckpt")
    content["qkzoo"]["config"]["model"]["init_args"]["circuit"] = circuit
    torch.save(content, "run/best.ckpt")
    assert "--trust own_model" in qkzoo.refuses(f"test {trained}")
    assert "own_model" not in sys.modules


def test_a_study_tells_closures_apart_and_gives_each_its_twins_or_a_note():
    circuits = {"x": ANGLES, "z": circuit_of(qml.AngleEmbedding, rotation="Z"), "a": AMPLITUDES}
    models = {
        name: library.Estimator("CircuitClassifier", circuit=circuit, weight_shapes=SHAPES)
        for name, circuit in circuits.items()
    }
    config = {"data.folds": 2, "data.repeats": 1, "trainer.max_epochs": 8, "optimizer.lr": 0.2}
    study = library.compare(
        models, *blobs(5), controls=True, config=config, workers=2, out="study", progress=False
    )
    auc = study.table.set_index("model")["auc_macro"]
    # RZ does nothing to |0>, so the second closure and its twin learn nothing.
    assert auc["x: no entanglement"] > 0.75 > auc["z: no entanglement"]
    assert "a: classical head" in auc
    assert "a: no entanglement" not in auc
    assert "a has no “no entanglement” twin" in Path("study/report.html").read_text("utf-8")
    checkpoint = next(Path("study/x").glob("**/best.ckpt"))
    with pytest.raises(InputError, match="cannot be imported"):
        library.load(checkpoint)


def test_a_function_given_in_python_is_stored_by_its_path():
    model, inputs = CircuitClassifier([2], 2, separable, SHAPES), torch.rand(4, 2)
    trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True, limit_val_batches=0)
    trainer.fit(model, DataLoader(TensorDataset(inputs, torch.arange(4) % 2)))
    trainer.save_checkpoint("model.ckpt")
    with pytest.raises(InputError, match="not part of qkzoo"):
        library.load("model.ckpt")
    assert library.load("model.ckpt", trust=[__name__])(inputs).equal(model(inputs))
    given = CircuitClassifier.load_from_checkpoint("model.ckpt", circuit=separable)
    assert given(inputs).equal(model(inputs))


def test_a_lambda_reaches_every_stage():
    model = library.Estimator(
        "CircuitClassifier",
        {"stages": [{"name": "exact"}, {"name": "sampled", "model.shots": 100}]},
        circuit=lambda inputs, weights: ANGLES(inputs, weights),
        weight_shapes=SHAPES,
    )
    config = {"data.folds": 2, "trainer.max_epochs": 1}
    result = library.cross_validate(model, *blobs(2), config=config, workers=1, progress=False)
    assert result.predictions["split"].eq("test").sum() == 60
