"""What a model is held against, and what a verdict may say."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qkzoo.datamodules import Arrays
from qkzoo.zoo import load

DATA = "--data Arrays --data.path data.npz --data.folds 3 --data.repeats 1"


def write_data(rows=600, threshold=0.0):
    """Of six features, only the last matters."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(rows, 6)).astype(np.float32)
    labels = (inputs[:, 5] + 0.4 * random.normal(size=rows) > threshold) * 1
    np.savez("data.npz", X=inputs, y=labels)
    return inputs, labels


def held(inputs, train):
    """The encoder holds each value to the training range."""
    return inputs.clip(inputs[train].min(0), inputs[train].max(0))


def test_a_model_on_few_components_is_first_held_against_the_whole_input(qkzoo):
    write_data()
    model = "QCNN --model.components 1 --model.layers 1 --optimizer.lr 0.2 --trainer.max_epochs 3"
    printed = " ".join(qkzoo(f"compare {model} {DATA} --controls --out study").split())
    assert "its controls Against simple models on the whole input:" in printed
    whole, reduced = (
        qkzoo.metrics(f"study/logistic-regression{suffix}")["mean"]["test"]["auc_macro"]
        for suffix in ("", "-1-components")
    )
    assert whole > 0.93 > 0.8 > reduced


def test_a_circuit_on_images_reports_the_components_that_it_reads(qkzoo):
    plan = yaml.safe_load(qkzoo("compare QKAN --data Digits --controls --print_config"))
    assert plan["RBF SVM, 8 components"]["model"]["init_args"]["components"] == 8


def test_the_controls_of_a_pruned_model_read_each_folds_own_columns(qkzoo):
    inputs, labels = write_data()
    line = f"compare top/qkan {DATA} --trainer.max_epochs 4 --optimizer.lr 0.03 --controls"
    qkzoo(f"{line} --stages.retrain.step.inputs 0.3 --model.hidden [2] --rescore null --out study")
    for fold in range(3):
        home = Path(f"study/top-qkan/fold-{fold}")
        columns = json.loads((home / "run.json").read_bytes())["features"]["columns"]
        assert 5 in columns
        assert set(columns) <= set(load(home / "best.ckpt").graph.columns) < set(range(6))
        train = Arrays(path="data.npz", folds=3, fold=fold).split.train
        reference = make_pipeline(StandardScaler(), LogisticRegression())
        reference.fit(inputs[train][:, columns], labels[train])
        control = f"study/top-qkan-logistic-regression-its-pruned-features/fold-{fold}"
        table = pd.read_csv(f"{control}/predictions.csv")
        expected = reference.predict_proba(held(inputs, train)[table["index"]][:, columns])[:, 1]
        np.testing.assert_allclose(table.p_1, expected, atol=1e-5)


@pytest.mark.parametrize("weights", [None, "balanced"])
def test_baselines_are_weighted_only_by_the_one_option(qkzoo, weights):
    inputs, labels = write_data(threshold=1.5)
    data, option = Arrays(path="data.npz"), f"--loss.class_weights {weights or 'null'}"
    references = {
        "Logistic": LogisticRegression(class_weight=weights),
        "Forest --model.max_depth 1 --model.max_features 1": RandomForestClassifier(
            max_depth=1, max_features=1.0, class_weight=weights, random_state=0
        ),
    }
    for number, (model, last) in enumerate(references.items()):
        qkzoo(f"fit --model {model} {DATA} {option} --out {number}")
        table = pd.read_csv(f"{number}/predictions.csv")
        reference = make_pipeline(StandardScaler(), last)
        reference.fit(inputs[data.split.train], labels[data.split.train])
        expected = reference.predict_proba(held(inputs, data.split.train)[table["index"]])[:, 1]
        assert np.abs(table.p_1 - expected).mean() < (0.02 if number else 1e-4)


def test_class_weights_reach_every_control_and_every_bare_model(qkzoo):
    write_data(rows=1200, threshold=1.7)
    Path("weighted.yaml").write_text("{model: Logistic, loss: {class_weights: balanced}}")
    neighbours = "sklearn.neighbors.KNeighborsClassifier"  # It takes no sample weights.
    recalls = {}
    for first in ("Logistic", "weighted.yaml"):
        qkzoo(f"compare {first} {neighbours} {DATA} --controls --out {first}-study")
        for name in ("rbf-svm", "sklearn-neighbors-kneighborsclassifier"):
            scores = qkzoo.metrics(f"{first}-study/{name}")["mean"]["test"]
            recalls.setdefault(name, []).append(scores["balanced_accuracy"])
    assert all(weighted > plain + 0.08 for plain, weighted in recalls.values())


def test_a_twin_that_learnt_nothing_gives_no_verdict(qkzoo, monkeypatch):
    write_data()
    Path("fragile.py").write_text(
        """
import torch
from qkzoo.zoo import Classifier

class Fragile(Classifier):
    def __init__(self, input_shape, num_classes, gain: float = 1.0, column: int = 5):
        super().__init__(input_shape, num_classes)
        self.linear, self.gain, self.column = torch.nn.Linear(1, 2), gain, column

    def forward(self, inputs):
        return self.linear(self.gain * inputs[:, self.column, None])

    def twins(self):
        return {"constant": {"gain": 0.0}, "blind": {"column": 0}, "weaker": {"gain": 0.5}}
"""
    )
    monkeypatch.syspath_prepend(Path.cwd())
    options = "--optimizer.lr 0.2 --trainer.max_epochs 3 --controls --report true"
    printed = " ".join(qkzoo(f"compare fragile.Fragile {DATA} {options} --out study").split())
    assert "No verdict against “constant” or “blind”, which failed to train." in printed
    verdicts = pd.read_csv("study/comparisons.csv", index_col="role")
    assert verdicts.verdict[["constant", "blind"]].tolist() == ["failed to train"] * 2
    assert verdicts.difference.isna().sum() == 2
    assert verdicts.verdict["weaker"] == "no evidence of a difference"
    assert Path("study/report.html").read_text("utf-8").count('badge">failed to train') == 2
