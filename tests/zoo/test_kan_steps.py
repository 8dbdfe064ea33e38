"""Steps give up no more of validation than they are allowed to."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer

from qkzoo.datamodules import Arrays
from qkzoo.runs import store
from qkzoo.zoo import QKAN, KANClassifier, Prune, Symbolic, ToCircuit, kan_steps
from qkzoo.zoo.validation_guard import ValidationGuard


@pytest.fixture
def data():
    """The class is the sign of a sum of eight features, so no two of them will do."""
    features = np.random.default_rng(0).uniform(-1, 1, (1200, 8))
    np.savez("sum.npz", X=features, y=features.sum(1) > 0)
    return Arrays(path="sum.npz")


@pytest.fixture
def trained(data):
    torch.manual_seed(0)
    model = KANClassifier((8,), 2, [1], grid=3)
    model.prepare(data)
    ValidationGuard(model, data, 0).refit(model)
    assert accuracy(model, data) > 0.9
    return model


def accuracy(model, data):
    inputs, labels = data.samples.inputs[data.split.test], data.samples.labels[data.split.test]
    return (model(torch.from_numpy(inputs).float()).argmax(1).numpy() == labels).mean()


def after(step, previous, data):
    step.apply(previous, model := deepcopy(previous), data)
    return model


def test_pruning_stops_before_validation_collapses(trained, data):
    assert accuracy(after(Prune(tolerance=1), trained, data), data) < 0.75
    assert accuracy(after(Prune(), trained, data), data) > 0.9


def test_pruning_still_removes_what_validation_does_not_miss(data):
    data.samples.labels[:] = data.samples.inputs[:, :2].sum(1) > 0
    torch.manual_seed(0)
    model = KANClassifier((8,), 2, [1], grid=3)
    model.prepare(data)
    ValidationGuard(model, data, 0).refit(model)
    assert after(Prune(), model, data).kan.columns.tolist() == [0, 1]


def test_formulas_that_fit_badly_are_not_taken(trained, data):
    constants = {"functions": ["0"], "min_r2": 0}
    assert accuracy(after(Symbolic(**constants, tolerance=1), trained, data), data) < 0.6
    assert accuracy(after(Symbolic(**constants), trained, data), data) > 0.9


def test_the_test_part_has_no_say(trained, data):
    first = after(Prune(), trained, data)
    data.samples.inputs[data.split.test] = np.nan
    torch.testing.assert_close(after(Prune(), trained, data).state_dict(), first.state_dict())


def test_a_tree_that_fails_to_learn_is_distilled_again_from_fewer_edges(trained, data, monkeypatch):
    def fail_on_many_edges(tree, *args):
        fits = warm_start(tree, *args)
        if len(tree.plan.uploads) > 2:
            tree.readout.weight.data.zero_()
        return fits

    warm_start = kan_steps.warm_start
    monkeypatch.setattr(kan_steps, "warm_start", fail_on_many_edges)
    monkeypatch.setattr(kan_steps, "_TREE_ATTEMPTS", 2)
    ToCircuit().apply(trained, tree := QKAN((8,), 2, "tree", hidden=[1], degree=2), data)
    assert accuracy(tree, data) > 0.6


def test_the_symbolic_recipe_keeps_its_accuracy_on_a_small_table(qkzoo):
    load_breast_cancer(as_frame=True).frame.to_csv("cancer.csv", index=False)
    data = "--data Table --data.path cancer.csv --data.target target"
    printed = qkzoo(f"fit --config top/kan-symbolic {data} --out run")
    for stage in ("base", "retrain", "symbolic"):
        assert qkzoo.metrics(f"run/{stage}")["test"]["accuracy"] > 0.92
    formula = store.read_result(Path("run")).formula
    assert formula.text.splitlines()[0] in printed
    assert formula.scores["test"]["loss"] == pytest.approx(
        qkzoo.metrics("run")["test"]["loss"], abs=0.01
    )
