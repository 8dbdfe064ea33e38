import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from torch import nn

from qkzoo.analysis.explain.circuits import gradient_variance
from qkzoo.analysis.explain.errors import evidence
from qkzoo.datamodules import Arrays
from qkzoo.experiments.explain import explain
from qkzoo.kan import KAN, KANLayer
from qkzoo.quantum import QuantumLayer
from qkzoo.zoo import QCNN, Classifier, HNNQCn

NAMES = ["<b>", "a_b & 5%", r"$\nope$", "=1+1"]


def two_wires(inputs, weights):
    qml.AngleEmbedding(inputs, range(2), rotation="Y")
    qml.RY(weights[0], 0)
    qml.RY(3 * weights[1], 0)
    qml.CNOT([0, 1])
    qml.RY(weights[2], 1)
    return [qml.expval(qml.Z(0))]


class Own(Classifier):
    def __init__(self, input_shape, num_classes):
        super().__init__(input_shape, num_classes)
        self.first, self.unused = KANLayer(4, 2), KAN([2, 2])
        self.circuit = QuantumLayer(two_wires, {"weights": 3}, shots=7, backend="default.qubit")
        self.last = nn.Linear(1, num_classes)

    def forward(self, x):
        return self.last(self.circuit(self.first(x)))


@pytest.fixture
def table(tmp_path):
    features = np.random.default_rng(0).normal(size=(120, 4))
    np.savez(tmp_path / "table.npz", X=features, y=np.array(NAMES)[np.arange(120) % 4])
    return Arrays(path=str(tmp_path / "table.npz"))


def test_a_users_model_is_explained_by_its_parts_and_left_as_it_was(table):
    torch.manual_seed(0)
    model = Own((4,), 4)
    table.samples = replace(table.samples, feature_names=NAMES)
    model.prepare(table)
    seed, weights = torch.get_rng_state(), model.circuit.weights.clone()
    with torch.inference_mode():
        exhibits = explain(model, table)
    assert list(exhibits) == [
        "splines-first",
        "circuit-circuit",
        "gradients-circuit",
        "errors",
        "noise",
    ]
    assert "2 wires, 6 gates, depth 5, 3 parameters" in exhibits["circuit-circuit"].title
    figure = exhibits["splines-first"].figure
    figure.savefig(io.BytesIO())
    legend = figure.axes[0].get_legend().get_texts()
    assert {text.get_text().rpartition(" (")[0] for text in legend} == set(NAMES)
    assert {row["index"] for row in exhibits["errors"].table} <= set(table.split.val)
    assert (model.training, model.circuit.shots, model.circuit.backend) == (
        True,
        7,
        "default.qubit",
    )
    assert model.circuit.weights.equal(weights)
    assert torch.get_rng_state().equal(seed)


def test_gradient_variance_is_the_analytic_one():
    layer = QuantumLayer(two_wires, {"weights": 3})  # <Z0> = cos(x + w0 + 3 w1)
    variances = gradient_variance(layer, torch.rand(5, 2), draws=300)["weights"]
    assert variances.tolist() == pytest.approx([0.5, 4.5, 0], rel=0.15)


@pytest.mark.parametrize("convolves", [True, False])
def test_the_map_of_an_error_points_at_its_cause(convolves):
    features = nn.Conv2d(1, 1, 2, stride=2, bias=False) if convolves else nn.AvgPool2d(2)
    model = nn.Sequential(features, nn.Flatten(), nn.Linear(16, 2)).requires_grad_(False)
    for parameter in model.parameters():
        parameter.fill_(1)
    model[2].weight[1, 3], model[2].weight[1, 12] = 2, 0  # Top right is for class 1.
    classes = torch.tensor([1]), torch.tensor([0])
    maps, method = evidence(model, torch.ones(1, 1, 8, 8), torch.zeros(1, 8, 8), *classes)
    assert method == ("activation maps" if convolves else "input gradients")
    assert maps[0, 0, 7] == maps.max() > 0
    assert maps[0, 3:].eq(0).all()
    assert maps[0, :, :5].eq(0).all()


def test_quantum_channels_come_with_their_formulas_even_without_data():
    model = HNNQCn((3, 8, 8), 2, backbone="small_cnn")
    (exhibit,) = explain(model).values()
    assert len(exhibit.figure.axes) == 5
    assert all(formula in exhibit.text for formula in model.views[0].polynomials())


def test_a_wide_circuit_is_counted_whole_and_drawn_in_part():
    model = QCNN((200,), 2, components=200, layers=2, entangle=False)
    exhibit = explain(model, quick=True)["circuit-head-circuit"]
    assert "200 wires, 1,400 gates, depth 7" in exhibit.title
    assert "84 of the gates are shown" in exhibit.figure.axes[0].get_xlabel()


def test_the_command_agrees_with_the_run_and_overwrites_nothing(qkzoo, shapes):
    model = "--model.wires 2 --model.hidden [] --model.components 2"
    data = f"--data Arrays --data.path {shapes} --data.val_fraction 0.5"
    qkzoo(f"fit -c digits/hqkan {model} {data} --trainer.max_epochs 1 --report false --out run")
    qkzoo("explain --ckpt_path run/best.ckpt --out figures")
    kinds = {file.stem.partition("-")[0] for file in Path("figures").glob("*.png")}
    assert kinds == {
        "pca",
        "network",
        "splines",
        "edges",
        "circuit",
        "gradients",
        "errors",
        "noise",
    }

    study = pd.read_csv("figures/noise.csv")
    assert study.loss[0] == pytest.approx(qkzoo.metrics("run")["val"]["loss"], rel=1e-5)
    change = (study.loss - study.loss[0]).abs()
    assert change[study.depolarizing > 0].is_monotonic_increasing
    assert change[study.shots == 4].mean() > change[study.shots == 4096].mean() > 0

    scored = pd.read_csv("run/predictions.csv").query("split == 'val' and label != prediction")
    scored["p"] = [row[f"p_{row.label}"] for _, row in scored.iterrows()]
    assert (
        pd.read_csv("figures/errors.csv")["index"].tolist()
        == scored.nsmallest(8, "p")["index"].tolist()
    )

    for used in ("run", "figures", "run/best.ckpt"):
        assert "new or empty folder" in qkzoo.refuses(
            f"explain --ckpt_path run/best.ckpt --out {used}"
        )

    shapes.unlink()
    printed = qkzoo("explain --ckpt_path run/best.ckpt --quick --out alone")
    assert "not from data" in printed
    assert {file.stem.partition("-")[0] for file in Path("alone").iterdir()} == kinds - {
        "edges",
        "errors",
        "noise",
    }
    assert "gone.npz" in qkzoo.refuses("explain --ckpt_path run/best.ckpt --data.path gone.npz")
