"""From a table to a printed formula, through the command line and Python."""

import json
import re
from copy import deepcopy
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss, roc_auc_score

from qkzoo import Estimator, cross_validate
from qkzoo.analysis.formula.notation import evaluate
from qkzoo.datamodules import Arrays
from qkzoo.runs import store
from qkzoo.zoo import KANClassifier, Shorten

NAME = "<script>dose</script> $5%"
SHORT = {"trainer.max_epochs": 2}


@pytest.fixture
def table():
    """Three classes follow from a number with gaps and a category."""
    rng = np.random.default_rng(0)
    dose, kind = rng.normal(5000, 10, 240), rng.choice(["a", "b", "c"], 240)
    label = np.where(kind == "a", "first", np.where(dose > 5000, "high", "low"))
    dose[::20] = np.nan
    return pd.DataFrame({NAME: dose, "kind": kind, "noise": rng.random(240), "label": label})


def test_the_breast_cancer_table_gets_six_terms_that_score_as_the_text_does(qkzoo):
    frame = load_breast_cancer(as_frame=True).frame
    frame.to_csv("cancer.csv", index=False)
    data = "--data.path cancer.csv --data.target target --data.positive 0"
    printed = qkzoo(f"fit --config table/formula {data} --out run")
    text, formula = Path("run/formula.txt").read_text(), store.read_result(Path("run")).formula
    assert text in printed
    assert text.startswith("log-odds of `0` = ")
    assert len(re.findall(r"^    [+-] ", text, re.M)) == formula.terms <= 6

    test = frame.iloc[pd.read_csv("run/predictions.csv").query("split == 'test'")["index"]]
    odds, scores = evaluate(text, test)["0"], formula.scores["test"]
    assert scores["auc_macro"] == pytest.approx(roc_auc_score(test["target"] == 0, odds))
    assert scores["loss"] == pytest.approx(log_loss(test["target"], 1 / (1 + np.exp(odds))))
    assert scores["loss"] != qkzoo.metrics("run")["test"]["loss"]  # The numbers are rounded.
    assert scores["auc_macro"] > 0.98


def test_a_cross_validation_shows_the_formula_its_stages_and_its_features(qkzoo, table):
    table.to_csv("table.csv", index=False)
    data = "--data.path table.csv --data.target label --data.folds 2 --trainer.max_epochs 2"
    printed = qkzoo(f"cv --config table/formula {data} --workers 1 --report true --out run")
    page, text = Path("run/report.html").read_text(), Path("run/formula.txt").read_text()
    assert text == Path("run/fold-0/formula.txt").read_text()
    assert re.findall(r"^score of (\w+)", text, re.M) == ["first", "high", "low"]
    assert "<script>" not in page
    latex = json.loads(Path("run/fold-0/formula.json").read_text())["latex"]
    assert latex in Path("run/formula.tex").read_text()
    assert latex in unescape(page)
    for shown in (printed, unescape(page)):
        for part in (text.strip(), "curves", "formula, before training", "as printed", "2 of 2"):
            assert part in shown
    counts = pd.read_csv("run/formula_features.csv", index_col="feature")["folds"]
    assert counts[NAME] == counts["kind"] == 2
    scores = pd.read_parquet("run/scores.parquet").query("backend == 'printed' and split == 'test'")
    assert (scores["auc_macro"] > 0.95).tolist() == [True, True]


def test_in_python_the_formula_predicts_as_the_model_does(table):
    X, y = table.drop(columns="label"), table["label"]
    model = Estimator("table/formula", config=SHORT).fit(X, y)
    np.testing.assert_allclose(model.formula_.predict_proba(X), model.predict_proba(X), atol=0.03)
    result = cross_validate("table/formula", X, y, config=SHORT | {"data.folds": 2})
    assert len(result.formula.formulas) == 2
    assert str(result.formula.shown) in repr(result.formula)


def test_the_test_and_validation_parts_have_no_say_in_the_terms():
    features = np.random.default_rng(0).normal(size=(200, 4))
    np.savez("sum.npz", X=features, y=features[:, :2].sum(1) > 0)
    data, results = Arrays(path="sum.npz"), []
    previous = KANClassifier((4,), 2, [])
    previous.encodes = False
    for _ in range(2):
        Shorten().apply(previous, model := deepcopy(previous), data)
        results.append(model.state_dict())
        data.model_inputs[np.concatenate([data.split.val, data.split.test])] = np.nan
    torch.testing.assert_close(*results)
    with pytest.raises(ValueError, match="without hidden levels"):
        Shorten().apply(deep := KANClassifier((4,), 2, [2]), deep, data)
