import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from qkzoo.layers.mlp import count_parameters
from qkzoo.layers.preprocessing import fit_preprocessing
from qkzoo.quantum import QuantumLayer, Quanvolution
from qkzoo.zoo import FQKAN, HQKAN, QCNN, BackboneClassifier, HNNQCn, load

NOISE = {"layer": {"depolarizing": 0.01, "phase_damping": 0.02}}
OWN_CIRCUIT = """
import pennylane as qml

def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, range(3))
    qml.StronglyEntanglingLayers(weights, range(3))
    return qml.probs([0, 1])
"""


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def table(tmp_path):
    """Three classes in four features of very different units; only the smallest matters."""
    random, labels = np.random.default_rng(0), np.arange(150) % 3
    features = random.normal(size=(150, 4)) * [1e4, 1, 1, 1e-4]
    features[:, 3] += labels * 1e-3
    np.savez(tmp_path / "table.npz", X=features, y=labels)
    return f"--data Arrays --data.path {tmp_path / 'table.npz'} --data.batch_size 16 --report false"


@pytest.mark.parametrize(
    ("kind", "gates", "parameters"),
    [
        (QCNN, {"RX": 8, "RZ": 160, "RY": 80, "CNOT": 80}, 240),
        (FQKAN, {"RY": 88, "RX": 80, "RZ": 80, "IsingXX": 70, "CNOT": 30}, 310),
        (HQKAN, {"RY": 72, "RX": 64, "RZ": 64, "CNOT": 56}, 192),
    ],
)
def test_the_default_circuits_are_the_papers(kind, gates, parameters):
    circuit, angles = kind((20,), 2).head.circuit, torch.rand(1, 8)
    summary = circuit.summary(angles)
    assert (summary.wires, summary.gates, summary.parameters) == (8, gates, parameters)
    assert [m.wires.tolist() for m in circuit.tape(angles).measurements] == [[0]]


def test_fqkans_distant_cnots_and_a_noisy_qcnn_layers_72_gates():
    tape = FQKAN((8,), 2, layers=1).head.circuit.tape(torch.rand(8))
    pairs = [op.wires.tolist() for op in tape.operations if op.name == "CNOT"]
    assert pairs == [[4, 0], [6, 2], [7, 3]]
    circuit = QCNN((8,), 2, layers=3, reupload=True, noise=NOISE).head.circuit
    names = [op.name for op in circuit.tape(torch.rand(8), noisy=True).operations]
    assert (
        names.count("RX") == names.count("DepolarizingChannel") == names.count("PhaseDamping") == 24
    )


@pytest.mark.parametrize("kind", [QCNN, FQKAN, HQKAN])
@pytest.mark.parametrize(
    "options", [{}, {"layers": 1}, {"layers": 8}, {"entangle": False}], ids=str
)
def test_every_input_of_the_circuit_reaches_the_output(kind, options):
    head = kind((20,), 2, **options).head.double()
    angles = (3 * torch.rand(16, 8, dtype=torch.float64)).requires_grad_()
    head(angles).diff().sum().backward()
    assert angles.grad.abs().amax(0).min() > 1e-5


@pytest.mark.parametrize("kind", [QCNN, FQKAN, HQKAN])
@pytest.mark.parametrize("features", [1, 2, 3])
def test_every_feature_of_a_narrow_table_reaches_the_output(kind, features):
    model, inputs = kind((features,), 2), torch.randn(20, features)
    fit_preprocessing(model, lambda: [inputs])
    model(inputs.requires_grad_()).diff().sum().backward()
    assert model.components == features
    assert inputs.grad.abs().amax(0).min() > 1e-4


@pytest.mark.parametrize(
    ("kind", "noise", "backend"),
    [
        (
            QCNN,
            {"layer": {"depolarizing": 0.05, "phase_flip": 0.1}, "dropout": 0.2},
            "default.mixed",
        ),
        (FQKAN, None, "default.qubit"),
        (HQKAN, None, "default.qubit"),
    ],
)
def test_pennylane_gives_the_same_loss_and_gradients(kind, noise, backend):
    options = {"layers": 2, "noise": noise, "wires" if kind is HQKAN else "components": 3}
    ours, theirs = kind((5,), 3, **options), kind((5,), 3, **options, backend=backend)
    theirs.load_state_dict(ours.state_dict())
    inputs, labels = torch.rand(4, 5) - 0.5, torch.arange(4) % 3
    assert backend in theirs.head.circuit.summary(inputs[:, :3]).engine
    results = []
    for model in (ours, theirs):
        loss = model.objective(inputs, labels)
        results.append((loss, torch.autograd.grad(loss, list(model.parameters()))))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_dropout_shrinks_the_measurement_and_shots_sample_it():
    plain, inputs = QCNN((3,), 2, layers=3), torch.rand(50, 3)
    dropped, sampled = (
        QCNN((3,), 2, layers=3, **o) for o in ({"noise": {"dropout": 0.25}}, {"shots": 1})
    )
    dropped.load_state_dict(plain.state_dict())
    torch.testing.assert_close(dropped(inputs), 0.75 * plain(inputs))
    assert set(sampled(inputs)[:, 1].tolist()) == {-2, 2}


@pytest.mark.parametrize("kind", [QCNN, FQKAN, HQKAN])
@pytest.mark.parametrize("classes", [2, 5])
def test_twins_lose_what_they_name_and_keep_about_the_size(kind, classes):
    model = kind((20,), classes)
    twins = {name: kind((20,), classes, **change) for name, change in model.twins().items()}
    for twin in twins.values():
        twin.objective(torch.rand(4, 20), torch.arange(4) % 2).backward()
        assert all(parameter.grad is not None for parameter in twin.parameters())
    gates = twins.pop("no entanglement").head.circuit.summary(torch.rand(1, 8)).gates
    assert set(gates) == {"RX", "RY", "RZ"}
    classical = twins.pop("classical head")
    assert not any(isinstance(part, QuantumLayer) for part in classical.modules())
    assert count_parameters(classical.head) == pytest.approx(count_parameters(model.head), rel=0.04)
    if kind is HQKAN:
        mlp = twins.pop("MLP for KAN").encoder
        assert type(mlp).__name__ == "MLP"
        assert count_parameters(mlp) == pytest.approx(count_parameters(model.encoder), rel=0.01)
    assert not twins


def test_hnns_twins_keep_its_backbones_and_have_no_quantum_channel():
    options = {"channels": ["YW4", "O1"], "backbone": "small_cnn", "head": "kan"}
    model = HNNQCn((3, 8, 8), 2, **options)
    assert list(model.twins()) == ["original image", "random filters", "MLP for KAN"]
    for name in ("original image", "random filters"):
        twin = HNNQCn((3, 8, 8), 2, **options | model.twins()[name])
        assert count_parameters(twin) == count_parameters(model)
        assert not any(isinstance(part, Quanvolution) for part in twin.modules())
        assert twin(torch.rand(2, 3, 8, 8)).shape == (2, 2)
    assert HNNQCn((3, 8, 8), 2, ["O1"], "small_cnn").twins() == {}


@pytest.mark.parametrize("kind", [HNNQCn, BackboneClassifier])
def test_a_frozen_backbone_keeps_its_weights_and_statistics(kind):
    model = kind((1, 8, 8), 2, backbone="small_cnn", freeze=True, head="mlp").train()
    before = {name: tensor.clone() for name, tensor in model.backbones.state_dict().items()}
    model.objective(torch.rand(4, 1, 8, 8), torch.arange(4) % 2).backward()
    torch.testing.assert_close(model.backbones.state_dict(), before)
    trained = {name.partition(".")[0] for name, p in model.named_parameters() if p.grad is not None}
    assert trained == {"head"}


@pytest.mark.parametrize("recipe", ["qcnn", "fqkan"])
def test_the_lfw_recipes_learn_a_table_of_three_classes(qkzoo, table, recipe):
    qkzoo(
        f"fit --config lfw/{recipe} {table} --trainer.max_epochs 10 --optimizer.lr 0.05 --out run"
    )
    assert qkzoo.metrics("run")["test"]["accuracy"] > 0.6


def test_hqkan_trains_its_kan_on_the_codes_and_then_only_its_circuit(qkzoo, table):
    qkzoo(f"fit --config lfw/hqkan {table} --trainer.max_epochs 8 --optimizer.lr 0.03 --out run")
    first, last = load("run/kan/best.ckpt"), load("run/best.ckpt")
    torch.testing.assert_close(last.encoder.state_dict(), first.encoder.state_dict())
    assert not last.head.circuit.rotations.equal(first.head.circuit.rotations)
    assert first.head.readout.bias.eq(0).all()
    with np.load("table.npz") as data:
        inputs, labels = torch.tensor(data["X"]).float(), torch.tensor(data["y"])
    error = (
        (first.encoder(first.features(first.encode(inputs))) - first.codes[labels]).square().mean()
    )
    torch.testing.assert_close(first.objective(inputs, labels), error)
    assert error < 0.2
    assert qkzoo.metrics("run")["test"]["accuracy"] > 0.85


def test_a_users_circuit_is_a_head_and_its_checkpoint_needs_trust(qkzoo, tiny, monkeypatch):
    Path("own_head.py").write_text(OWN_CIRCUIT)
    monkeypatch.syspath_prepend(Path.cwd())
    circuit = {"class_path": "own_head.circuit", "weight_shapes": {"weights": [2, 3, 3]}}
    head = json.dumps({"kind": "quantum", "wires": 3, "circuit": circuit})
    options = "--model BackboneClassifier --model.backbone small_cnn --model.shots 64"
    qkzoo(f"fit {tiny} {options} --report false --out run --model.head", head)
    del sys.modules["own_head"]
    assert "--trust own_head" in qkzoo.refuses("test --ckpt_path run/best.ckpt")
    assert "own_head" not in sys.modules
    qkzoo("test --ckpt_path run/best.ckpt --trust own_head --out again")
    assert qkzoo.metrics("again")["test"] == qkzoo.metrics("run")["test"]
    model = load("run/best.ckpt", trust=["own_head"])
    assert model.head.classifier.readout.in_features == 4
    assert list(model.twins()) == ["classical head", "no entanglement"]
