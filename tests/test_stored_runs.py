"""Run folders of released formats must open whole in every later version.

The archive holds what version 0.1.0 wrote for the dataset in its ``points.py``: a staged fit, a
study, a fit on data with copies, and a cv that was cut off in its second fold. Beside them are the
tables of that study's report, and the metrics of that cv when it was not cut off.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import matthews_corrcoef

from qkzoo.analysis.comparison import compare
from qkzoo.runs.gathering import read_study
from qkzoo.runs.store import read_result
from qkzoo.zoo import load

ARCHIVE = Path(__file__).parent / "checkpoints" / "format-1" / "run-folders.tar.xz"
DATA = "--data points.Points --data.folds 2"


@pytest.fixture(autouse=True)
def unpacked(isolated, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "points", raising=False)


def test_a_study_gives_its_table_and_its_differences_and_names_reduced_controls(qkzoo):
    qkzoo("report study --out again")
    table = pd.read_csv("table.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again/table.csv")[table.columns], table)
    then, now = (
        pd.read_csv(f, index_col="against") for f in ("comparisons.csv", "again/comparisons.csv")
    )
    pd.testing.assert_series_equal(
        now.difference.dropna(), then.difference[now.difference.dropna().index]
    )
    assert set(now.index) == set(then.index)
    assert now.role["RBF SVM, 2 components"] == "RBF SVM, 2 components"
    assert "Inside QCNN" in Path("again/report.html").read_text("utf-8")


def test_a_run_is_scored_by_a_newer_metric_and_pairs_with_a_new_run(qkzoo):
    old = read_study([Path("study/qcnn")], "mcc").models[0]
    rows = pd.read_csv("study/qcnn/fold-0/predictions.csv").query("split == 'test'")
    assert old.scores("mcc")[0] == pytest.approx(matthews_corrcoef(rows.label, rows.prediction))
    first = old.fits[0].class_names[0]
    options = f"--data.positive {first} --operating_point specificity=1"
    qkzoo(f"cv --model Logistic {DATA} {options} --out new")
    study = read_study([Path("study/qcnn"), Path("new")], "sensitivity")
    assert "qcnn is scored anew" in study.notes[0]
    for fit in study.models[0].fits:
        assert (fit.decision.positive, fit.metrics["val"]["specificity"]) == (0, 1)
        assert fit.test_metrics["per_class"][first]["recall"] == fit.test_metrics["sensitivity"]
    assert len(compare(study)[0].comparisons) == 1


def test_a_study_is_resumed_with_the_controls_that_it_lacked(qkzoo):
    kept = Path("study/qcnn/fold-1/metrics.json").stat().st_mtime_ns
    model = "QCNN --model.components 2 --model.layers 2 --optimizer.lr 0.2 --trainer.max_epochs 3"
    printed = qkzoo(f"compare {model} --controls {DATA} --data.repeats 1 --out study --resume")
    assert "on the whole input" in printed
    assert Path("study/qcnn/fold-1/metrics.json").stat().st_mtime_ns == kept


def test_a_cv_goes_on_from_its_last_epoch(qkzoo):
    before = pd.read_csv("cut/fold-1/history.csv").seconds.tolist()
    qkzoo("cv --config cut/config.yaml --out cut --resume")
    expected = json.loads(Path("whole-metrics.json").read_bytes())["mean"]["test"]
    means = qkzoo.metrics("cut")["mean"]["test"]
    assert {name: means[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert None not in means.values()
    assert pd.read_csv("cut/fold-1/history.csv").seconds.tolist()[:2] == before


def test_a_cv_on_a_table_goes_on_without_the_encoder_that_its_first_folds_lack(qkzoo):
    samples = __import__("points").Points().samples
    np.savez("points.npz", X=samples.inputs, y=np.array(samples.class_names)[samples.labels])
    shutil.rmtree("cut/fold-1")
    for file in Path("cut").rglob("config.yaml"):  # The same samples, as a user's own file.
        config = yaml.safe_load(file.read_text())
        config["data"]["class_path"] = "qkzoo.datamodules.Arrays"
        del (options := config["data"]["init_args"])["tripled"]
        options |= {"path": str(Path("points.npz").absolute()), "channels": "auto"}
        file.write_text(yaml.safe_dump(config))
    qkzoo("cv --config cut/config.yaml --out cut --resume")
    assert load("cut/fold-1/best.ckpt", trust=["points"]).provenance.encoder is None
    expected = json.loads(Path("whole-metrics.json").read_bytes())["mean"]["test"]["loss"]
    assert qkzoo.metrics("cut")["mean"]["test"]["loss"] == pytest.approx(expected, abs=1e-4)


def test_a_staged_fit_is_read_whole_scored_and_reused(qkzoo):
    result = read_result(Path("staged"))
    assert result.history.stage.tolist() == [0, 0, 0, 1, 1, 1]
    assert list(result.importances) == ["x_1", "x_2", "x_3"]
    qkzoo("test --ckpt_path staged/best.ckpt --trust points --out tested")
    qkzoo(f"fit --config staged.yaml {DATA} --init_from staged --out again")
    assert qkzoo.metrics("again") == result.metrics
    assert qkzoo.metrics("tested")["test"]["loss"] == pytest.approx(result.test_metrics["loss"])


def test_a_checkpoint_finds_its_split_again_and_sees_that_it_was_tested_on_copies(qkzoo):
    error = qkzoo.refuses("test --ckpt_path copies/best.ckpt --trust points")
    assert f"has met all {qkzoo.metrics('copies')['test']['samples']} samples" in error
