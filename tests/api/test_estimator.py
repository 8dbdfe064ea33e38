import logging
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from miniatures import class_images
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from qkzoo import Estimator, cross_validate, load, zoo
from qkzoo.errors import InputError

QUICK = {"trainer.max_epochs": 5, "optimizer.lr": 0.05}
ONE_EPOCH = {"trainer.max_epochs": 1}
ROUNDING = "float32 sums round by a sample's place in its batch, on some processors"
EXCEPTIONS = {
    "check_methods_subset_invariance": ROUNDING,
    "check_methods_sample_order_invariance": ROUNDING,
}


def table(count=90, seed=0):
    labels = np.arange(count) % 3
    values = np.random.default_rng(seed).normal(3 * np.eye(3)[labels], 0.5)
    return pd.DataFrame(values, columns=list("abc")), np.array(["ill", "well", "cured"])[labels]


X, y = table()


def kan(**arguments):
    return Estimator(hidden=[4], config=QUICK, **arguments)


@pytest.fixture(scope="module")
def fitted():
    return kan().fit(X, y)


@pytest.mark.filterwarnings("ignore")  # The checks give odd data on purpose.
@pytest.mark.parametrize("estimator", [kan(), Estimator("Logistic")], ids=["network", "baseline"])
def test_it_passes_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXCEPTIONS)
    assert sum(each["status"] == "passed" for each in results) > 45


def test_it_learns_text_labels_from_a_data_frame(fitted):
    new, labels = table(seed=1)
    assert fitted.classes_.tolist() == ["cured", "ill", "well"]
    assert fitted.feature_names_in_.tolist() == ["a", "b", "c"]
    assert fitted.score(new, labels) > 0.95
    assert len(fitted.history_) == 5
    one_by_one = np.concatenate([fitted.predict_proba(new[k : k + 1]) for k in range(5)])
    np.testing.assert_allclose(one_by_one, fitted.predict_proba(new)[:5], atol=1e-5)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(new[["b", "a", "c"]])


@pytest.mark.parametrize("names", [[10, 9, -1], ["b", " c", "a"], [2.0, 0.0, 1.0]])
def test_columns_of_probabilities_follow_the_sorted_labels(names):
    labels = np.array(names)[np.arange(90) % 3]
    model = Estimator("Logistic").fit(X, labels)
    assert model.classes_.tolist() == sorted(names)
    assert model.predict(X).tolist() == labels.tolist()


MODELS = [kind for kind in vars(zoo).values() if isinstance(kind, type)]
MODELS = [kind for kind in MODELS if issubclass(kind, zoo.Classifier) and kind != zoo.Classifier]


@pytest.mark.parametrize("kind", MODELS, ids=lambda kind: kind.__name__)
def test_every_model_takes_images_and_survives_pickle(kind):
    labels = np.arange(20) % 2
    images = class_images(labels, (16, 16, 3))
    model = Estimator(kind, ONE_EPOCH).fit(images, labels)
    probabilities = model.predict_proba(images)
    assert probabilities.shape == (20, 2)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(images), probabilities
    )


@pytest.mark.parametrize("count", [90, 6])
def test_a_yaml_file_with_stages_is_trained_through(count):
    Path("mine.yaml").write_text("""
        model: {class_path: KANClassifier, init_args: {hidden: [3]}}
        data: {class_path: Digits, init_args: {batch_size: 16}}
        stages: [{name: base}, {name: pruned, step: {class_path: Prune}}]
    """)
    model = Estimator("mine.yaml", QUICK, **{"stages.pruned.trainer.max_epochs": 2})
    model.fit(X[:count], y[:count])
    assert model.history_["stage"].tolist() == [0] * 5 + [1] * 2
    assert model.config_["data"]["init_args"]["batch_size"] == 16
    assert model.score(X[:count], y[:count]) > 0.8


def seen(model):
    return {part: len(each) for part, each in model.module_.provenance.seen.items()}


def test_all_samples_are_used(fitted):
    assert seen(fitted) == {"train": 78, "val": 12}
    assert seen(kan().fit(X[:3], y[:3])) == {"train": 3, "val": 0}
    uneven = np.where(np.arange(90) < 7, "rare", "common")
    shares = Estimator("Majority").fit(X, uneven).predict_proba(X[:1])
    np.testing.assert_allclose(shares, [[83 / 90, 7 / 90]])


def test_a_group_stays_on_one_side():
    model = kan().fit(X, y, groups=np.arange(90) % 9)
    assert seen(model) == {"train": 60, "val": 30}


def test_random_state_decides_the_fit(fitted):
    def probabilities(random_state):
        return kan(random_state=random_state).fit(X, y).predict_proba(X).tolist()

    assert probabilities(0) == fitted.predict_proba(X).tolist() != probabilities(1)
    generator = np.random.RandomState(0)
    first, second = probabilities(generator), probabilities(generator)
    assert probabilities(np.random.RandomState(0)) == first != second


def test_a_parallel_search_sets_arguments_and_options_that_were_not_given():
    grid = {"estimator__grid": np.array([3]), "estimator__optimizer.lr": [1e-9, 0.05]}
    pipeline = make_pipeline(StandardScaler(), kan(splines=False))  # Workers need no kernels.
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, y)
    best = search.best_estimator_[-1]
    assert best.get_params()["optimizer.lr"] == best.config_["optimizer"]["init_args"]["lr"] == 0.05
    assert best.config_["model"]["init_args"]["grid"] == 3
    assert np.diff(search.cv_results_["mean_test_score"]) > 0.2


def test_a_clone_keeps_arguments_and_options():
    model = clone(Estimator("QCNN", layers=2).set_params(optimizer__lr=0.1, patience=3))
    assert model.options() == {"model.layers": 2, "optimizer.lr": 0.1, "patience": 3}
    nested = clone(Estimator(LogisticRegression()).set_params(model__C=5))
    assert (nested.model.C, nested.options()) == (5, {})


def test_a_function_argument_is_cloned_and_pickled():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, wires=range(2))
        qml.BasicEntanglerLayers(weights, wires=range(2))
        return qml.expval(qml.Z(0))

    shapes = {"weights": (1, 2)}
    model = Estimator("CircuitClassifier", ONE_EPOCH, circuit=circuit, weight_shapes=shapes)
    model = pickle.loads(pickle.dumps(clone(model))).fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match="define it at the top of a module"):
        model.save("model.ckpt")


def test_cross_validate_takes_its_options():
    config = {**QUICK, "data.folds": 2}
    ours = cross_validate(kan(random_state=3), X, y, config=config, workers=1, progress=False)
    config |= {"model.hidden": [4], "seed_everything": 3}
    plain = cross_validate("KANClassifier", X, y, config=config, workers=1, progress=False)
    pd.testing.assert_frame_equal(ours.table, plain.table)


def test_the_command_line_reads_its_checkpoint(fitted, qkzoo):
    fitted.save("model.ckpt")
    new, labels = table(seed=1)
    new.assign(label=labels)[["c", "label", "a", "b"]].to_csv("new.csv", index=False)
    qkzoo("predict --ckpt_path model.ckpt --input new.csv")
    written = pd.read_csv("predictions.csv")
    assert written["prediction"].tolist() == fitted.predict(new).tolist()
    np.testing.assert_allclose(written.filter(like="p_"), fitted.predict_proba(new), atol=1e-6)
    data = "--data Table --data.path new.csv --data.target label"
    qkzoo(f"test --ckpt_path model.ckpt {data} --out tested")
    tested = qkzoo.metrics("tested")["test"]
    assert (tested["samples"], tested["accuracy"]) == (90, fitted.score(new, labels))
    X.assign(label=y).to_csv("new.csv", index=False)
    assert "samples that it has not seen" in qkzoo.refuses(f"test --ckpt_path model.ckpt {data}")
    qkzoo("export --ckpt_path model.ckpt --out model.onnx")
    qkzoo("explain --ckpt_path model.ckpt --quick --out explained")
    assert list(Path("explained").iterdir())
    assert load("model.ckpt").class_names == ["cured", "ill", "well"]


def test_save_replaces_only_a_checkpoint(fitted):
    fitted.save("model.ckpt")
    fitted.save("model.ckpt")
    Path("notes.ckpt").write_text("mine")
    with pytest.raises(FileExistsError, match="is no checkpoint"):
        fitted.save("notes.ckpt")
    assert Path("notes.ckpt").read_text() == "mine"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [90, 3])
def test_it_leaves_the_process_as_it_was(count, capfd, caplog):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return (
            (random.getstate(), numpy_state[1].tolist(), numpy_state[2]),
            (torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()),
            dict(os.environ),
            [logging.getLogger(name).level for name in ("", "lightning.pytorch", "qkzoo")],
        )

    model = Estimator("QCNN", ONE_EPOCH, layers=1, shots=16)
    with torch.no_grad():
        before = state()
        probabilities = model.fit(X[:count], y[:count]).predict_proba(X)
        assert state() == before
    np.testing.assert_array_equal(model.predict_proba(X), probabilities)
    assert capfd.readouterr() == ("", "")
    assert caplog.records == []
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "inputs", "message"),
    [
        ({"gird": 3}, X, r'did you mean config\["model.grid"\]'),
        ({"random_state": -1}, X, "random_state must be a whole number"),
        ({"data": "Digits"}, X, r'leave out config\["data"\]'),
        ({}, X.assign(b=np.inf), "sample 0 has an infinite 'b'"),
    ],
)
def test_a_mistake_is_named_as_in_python_and_leaves_no_model(fitted, arguments, inputs, message):
    model = pickle.loads(pickle.dumps(fitted)).set_params(**arguments)
    with pytest.raises(InputError, match=message):
        model.fit(inputs, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
