import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import qkzoo as library
from qkzoo.errors import InputError

TABLE = "--data Table --data.path old.csv --data.target label"
OWN_CODE = """
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def halve(x):
    return x / 2

named = make_pipeline(FunctionTransformer(halve), LogisticRegression())
nameless = make_pipeline(FunctionTransformer(lambda x: x / 2), LogisticRegression())
"""


def patients(count, seed, towns="abc"):
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    table = pd.DataFrame({"dose": random.normal(labels), "town": random.choice([*towns], count)})
    table.loc[::7, "dose"] = table.loc[::9, "town"] = None
    return table.assign(label=np.array(["ill", "well"])[labels])


@pytest.fixture(autouse=True)
def old():
    (table := patients(80, 0)).to_csv("old.csv", index=False)
    return table


@pytest.fixture
def own_code(monkeypatch):
    Path("own_models.py").write_text(OWN_CODE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("own_models", None)


@pytest.mark.parametrize(
    "model", ["Forest --model.trees 5", "SVM --model.landmarks 9", "sklearn.svm.LinearSVC"]
)
def test_a_saved_model_gives_the_scores_and_predictions_of_its_run(qkzoo, old, model):
    qkzoo(f"fit --model {model} {TABLE} --loss.class_weights balanced --out run")
    for command, part in (("validate", "val"), ("test", "test")):
        qkzoo(f"{command} --ckpt_path run/best.ckpt --out {part}")
        assert qkzoo.metrics(part)[part] == qkzoo.metrics("run")[part]

    qkzoo("predict --ckpt_path run/best.ckpt --input old.csv")
    scored, predicted = pd.read_csv("run/predictions.csv"), pd.read_csv("predictions.csv")
    np.testing.assert_allclose(predicted.p_ill[scored["index"]], scored.p_ill, atol=1e-6)
    logits = library.load("run/best.ckpt")(old[["label", "town", "dose"]])
    np.testing.assert_allclose(logits.softmax(1)[:, 0], predicted.p_ill, atol=1e-6)


def test_a_saved_model_takes_images(qkzoo, shapes):
    qkzoo(f"fit --model Logistic --data Arrays --data.path {shapes} --out run")
    qkzoo(f"predict --ckpt_path run/best.ckpt --input {shapes}")
    scored, predicted = pd.read_csv("run/predictions.csv"), pd.read_csv("predictions.csv")
    np.testing.assert_allclose(predicted.p_dark[scored["index"]], scored.p_dark, atol=1e-6)
    images = torch.from_numpy(np.load(shapes)["X"][:, None] / 255)
    logits = library.load("run/best.ckpt")(images)
    np.testing.assert_allclose(logits.softmax(1)[:, 0], predicted.p_dark, atol=1e-5)


def test_an_estimators_pipeline_is_saved_and_knows_its_training_samples(qkzoo, old):
    towns = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((SimpleImputer(), ["dose"]), (towns, ["town"]))
    model = library.Estimator(make_pipeline(columns, LogisticRegression()))
    model.fit(old[["dose", "town"]], old.label).save("model.ckpt")

    (new := patients(30, 1, towns="abz")).to_csv("new.csv", index=False)
    qkzoo("predict --ckpt_path model.ckpt --input new.csv")
    wanted = model.predict_proba(new[["dose", "town"]])[:, 0]
    np.testing.assert_allclose(pd.read_csv("predictions.csv").p_ill, wanted, atol=1e-6)

    pd.concat([old, new]).to_csv("old.csv", index=False)
    qkzoo(f"test --ckpt_path model.ckpt {TABLE} --out tested")
    tested = pd.read_csv("tested/predictions.csv")["index"]
    assert tested.min() >= len(old)
    assert len(tested) >= new.dose.count()


@pytest.mark.usefixtures("own_code")
def test_a_users_own_code_is_loaded_only_when_it_is_trusted(qkzoo, shapes):
    data = f"--data Arrays --data.path {shapes}"
    qkzoo(f"fit --model Given --model.path own_models.named {data} --out run")
    del sys.modules["own_models"]
    assert "--trust own_models" in qkzoo.refuses("test --ckpt_path run/best.ckpt")
    with pytest.raises(InputError, match=r'trust=\["own_models"\]'):
        library.load("run/best.ckpt")
    assert "own_models" not in sys.modules
    qkzoo("test --ckpt_path run/best.ckpt --trust own_models")


def test_a_function_of_scikit_learns_that_no_model_needs_is_not_trusted(old):
    from sklearn.utils import shuffle

    steps = make_pipeline(FunctionTransformer(inverse_func=shuffle), LogisticRegression())
    library.Estimator(steps).fit(old[["dose"]], old.label).save("model.ckpt")
    with pytest.raises(InputError, match="shuffle, beyond"):
        library.load("model.ckpt")


@pytest.mark.usefixtures("own_code")
def test_a_model_that_cannot_be_stored_keeps_its_results(qkzoo, shapes, old):
    data = f"--data Arrays --data.path {shapes}"
    qkzoo(f"fit --model Given --model.path own_models.nameless {data} --out run")
    assert qkzoo.metrics("run")["test"]["accuracy"] == 1
    assert not Path("run/best.ckpt").exists()
    with pytest.raises(InputError, match="holds a lambda"):
        library.Estimator("own_models.nameless").fit(old[["dose"]], old.label).save("model.ckpt")


def test_a_study_stores_no_scikit_learn_model(qkzoo):
    qkzoo(f"cv --model Logistic {TABLE} --data.folds 2 --workers 1 --out run")
    assert not list(Path("run").rglob("*.ckpt"))
    assert "only `qkzoo fit`" in qkzoo.refuses("test --ckpt_path run/fold-0/best.ckpt")


def test_commands_that_cannot_serve_it_say_so(qkzoo):
    qkzoo(f"fit --model Logistic {TABLE} --out run")
    for line in (
        *("explain", "profile", "export --out model.onnx", "test --model.c 3"),
        *(f"fit --model KANClassifier {TABLE}", f"fit --model Logistic {TABLE}"),
    ):
        assert "scikit-learn model" in qkzoo.refuses(f"{line} --ckpt_path run/best.ckpt")


def test_a_final_models_operating_point_is_chosen_on_validation_and_saved(qkzoo):
    point = "--data.positive ill --operating_point sensitivity=1 --data.val_fraction 0.4"
    qkzoo(f"fit --model Logistic {TABLE} {point} --data.test_fraction 0 --out run")
    scores = qkzoo.metrics("run")["val"]
    threshold = scores["decision"]["threshold"]
    assert scores["sensitivity"] == 1
    assert threshold < 0.45

    qkzoo("predict --ckpt_path run/best.ckpt --input old.csv")
    predicted = pd.read_csv("predictions.csv")
    clear = predicted[(predicted.p_ill - threshold).abs() > 1e-6]
    assert ((clear.prediction == "ill") == (clear.p_ill > threshold)).all()
    qkzoo("validate --ckpt_path run/best.ckpt --out again")
    assert qkzoo.metrics("again")["val"] == scores
