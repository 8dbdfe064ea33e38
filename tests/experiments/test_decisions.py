"""The class of interest and the operating point, from training to every use of a model."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import qkzoo as library

TABLE = "--data Table --data.path sick.csv --data.target y"
KAN = f"--model KANClassifier {TABLE} --trainer.max_epochs 3 --optimizer.lr 0.02"
WANTED = {"data.positive": "ill", "operating_point": "sensitivity=0.95"}


@pytest.fixture
def sick():
    """The class of interest is rare, and sorts first."""
    random = np.random.default_rng(0)
    is_ill = np.arange(300) % 4 == 0
    X = pd.DataFrame(random.normal(size=(300, 2)) + 0.7 * is_ill[:, None], columns=["a", "b"])
    y = np.where(is_ill, "ill", "well")
    X.assign(y=y).to_csv("sick.csv", index=False)
    return X, y


def test_a_threshold_from_validation_serves_every_use_of_the_checkpoint(qkzoo, sick):
    printed = qkzoo(f"fit {KAN} --data.positive ill --operating_point sensitivity=0.95 --out run")
    assert "The positive class is “ill”. It is predicted from a probability of" in printed
    assert "95% interval" in printed
    metrics, rows = qkzoo.metrics("run"), pd.read_csv("run/predictions.csv")
    threshold = metrics["test"]["decision"]["threshold"]
    val, test = (rows[rows.split == split] for split in ("val", "test"))
    assert threshold < val.p_ill[val.label == "ill"].min() < 0.5
    assert (rows.prediction == "ill").equals(rows.p_ill >= threshold)
    found = recall_score(test.label, test.prediction, pos_label="ill")
    assert metrics["test"]["sensitivity"] == pytest.approx(found)
    assert (pd.read_csv("run/history.csv").val_sensitivity == 1).all()

    trained = "--ckpt_path run/best.ckpt"
    qkzoo(f"test {trained} --out again")
    assert qkzoo.metrics("again")["test"] == metrics["test"]
    qkzoo(f"predict {trained} --input sick.csv --out new.csv")
    new = pd.read_csv("new.csv")
    assert new.prediction[rows["index"]].tolist() == rows.prediction.tolist()
    qkzoo(f"export {trained} --out model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    (classes,) = session.run(["prediction"], {"input": sick[0].to_numpy(np.float32)})
    assert np.array(["ill", "well"])[classes].tolist() == new.prediction.tolist()
    noted = json.loads(session.get_modelmeta().custom_metadata_map["operating_point"])
    assert noted == metrics["test"]["decision"]

    qkzoo(f"predict {trained} --input sick.csv --out new.csv --operating_point null")
    assert (pd.read_csv("new.csv").prediction == "ill").equals(new.p_ill > 0.5)
    assert "is chosen in training" in qkzoo.refuses(f"test {trained} --operating_point youden")
    assert "for another class" in qkzoo.refuses(f"test {trained} --data.positive well")


def test_the_positive_class_changes_no_split_and_may_pick_the_best_epoch(qkzoo, sick):
    qkzoo(f"fit {KAN} --out second")
    qkzoo(f"fit {KAN} --data.positive ill --monitor brier --out first")
    assert Path("first/run.json").read_bytes() == Path("second/run.json").read_bytes()
    best = pd.read_csv("first/history.csv").val_brier.min()
    assert qkzoo.metrics("first")["val"]["brier"] == pytest.approx(best, abs=1e-6)
    qkzoo("test --ckpt_path second/best.ckpt --data.positive ill --out turned")
    well, ill = (qkzoo.metrics(run)["test"] for run in ("second", "turned"))
    assert (well["sensitivity"], well["ppv"]) == (ill["specificity"], ill["npv"])
    assert well["sensitivity"] != ill["sensitivity"]


@pytest.mark.parametrize("model", ["Logistic", "KANClassifier"])
def test_an_estimator_predicts_at_its_threshold(sick, model):
    X, y = sick
    fitted = library.Estimator(model, WANTED | {"trainer.max_epochs": 3}).fit(X, y)
    is_ill = fitted.predict_proba(X)[:, 0] >= fitted.threshold_
    assert np.array_equal(fitted.predict(X) == "ill", is_ill)
    assert is_ill[y == "ill"].mean() > 0.75
    if fitted.module_ is not None:
        assert fitted.module_.decision.probability == fitted.threshold_


def test_every_model_of_a_study_gets_the_operating_point(sick):
    models = {"plain": "SVM", "helped": library.Estimator("Logistic", WANTED)}
    options = {"data.folds": 3, "data.repeats": 1}
    study = library.compare(models, *sick, metric="specificity", config=options, workers=1)
    table = study.table
    assert table.positive.tolist() == ["ill", "ill"]
    assert table.threshold.between(0, 0.3).all()
    assert table.eval("0.6 < sensitivity_low < sensitivity < sensitivity_high <= 1").all()
    assert study.verdicts.difference[0] == pytest.approx(table.specificity.diff()[1])


def test_runs_at_different_operating_points_are_not_compared(qkzoo, sick):
    for out, rule in (("one", "youden"), ("other", "specificity=0.9")):
        qkzoo(f"fit --model Logistic {TABLE} --operating_point {rule} --out {out}")
    assert "differ in operating_point" in qkzoo.refuses("report one other --out both")


def test_a_class_that_is_unknown_or_unnamed_is_refused_before_training(qkzoo, tiny):
    assert "'dark', 'grey', 'light', not 'pink'" in qkzoo.refuses(f"cv {tiny} --data.positive pink")
    assert "name it with --data.positive" in qkzoo.refuses(f"fit {tiny} --operating_point youden")


def test_a_checkpoint_notes_what_a_stage_froze(qkzoo, tiny):
    freeze = {"class_path": "Freeze", "init_args": {"modules": ["backbones"]}}
    stages = json.dumps([{"name": "all"}, {"name": "head", "step": freeze}])
    qkzoo(f"fit {tiny} --trainer.max_epochs 1 --out run --stages", stages)
    model = library.load("run/best.ckpt")
    total, frozen = (sum(p.numel() for p in part.parameters()) for part in (model, model.backbones))
    printed = qkzoo("profile --ckpt_path run/best.ckpt --batches [1] --sides [] --seconds 0.001")
    assert f"{total:,} parameters ({total - frozen:,} trainable)" in printed
