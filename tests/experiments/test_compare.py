import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from qkzoo.analysis import report
from qkzoo.commands.compare import read_models
from qkzoo.config import stage_configs
from qkzoo.experiments import controls
from qkzoo.experiments.comparison import plan_comparison
from qkzoo.experiments.training import Settings
from qkzoo.kan import KAN
from qkzoo.layers.mlp import count_parameters
from qkzoo.runs.store import read_config
from qkzoo.zoo.loading import build_model, load


@pytest.fixture
def data(shapes):
    return f"--data Arrays --data.path {shapes} --data.folds 2"


@pytest.fixture
def pair():
    """Two models that fit in a moment, and leave their data to the command line."""
    Path("line.yaml").write_text("model: {class_path: Logistic}")
    Path("guess.yaml").write_text("model: {class_path: Majority}")
    return "guess.yaml line.yaml"


def planned(line, with_controls=False):
    return plan_comparison(read_models(line.split()), Settings(), with_controls)


def test_a_kan_has_an_mlp_twin_of_its_size_that_trains_through_the_same_stages(qkzoo):
    for recipe in ("digits/kan", "top/kan-symbolic"):
        model, twin = planned(recipe, with_controls=True).contenders[:2]
        assert twin.name == f"{recipe}: MLP for KAN"
        Path("twin.yaml").write_text(yaml.safe_dump(twin.config))
        qkzoo(f"fit --config twin.yaml --trainer.max_epochs 2 --out {recipe}")
        mlp = load(f"{recipe}/best.ckpt")
        kan = build_model(model.maker.last["model"], mlp.input_shape, mlp.num_classes)
        assert not any(isinstance(part, KAN) for part in mlp.modules())
        assert count_parameters(mlp) == pytest.approx(count_parameters(kan), rel=0.02)


def test_a_class_joins_on_the_first_recipes_data_and_all_components_are_the_raw_features():
    plan = planned("Forest digits/qcnn --model.components 64", with_controls=True)
    forest, circuit = plan.contenders[:2]
    assert (forest.name, forest.config["data"]) == ("Forest", circuit.config["data"])
    assert circuit.controls["RBF SVM"] == "RBF SVM"


def test_a_recipes_repeats_hold_when_a_class_is_named_first():
    Path("ten.yaml").write_text(
        "model: Logistic\ndata: {class_path: Digits, init_args: {repeats: 10}}"
    )
    entries = planned("Forest ten.yaml").contenders
    assert [entry.config["data"]["init_args"]["repeats"] for entry in entries] == [10, 10]


def test_controls_run_on_the_same_folds_and_end_in_a_verdict_and_a_report(qkzoo, data):
    line = f"compare digits/qcnn {data} --data.repeats 1 --controls --model.components 3"
    printed = qkzoo(f"{line} --trainer.max_epochs 1 --workers 2 --report true --out study")
    table = pd.read_csv("study/table.csv", index_col="model")
    assert table.index.tolist() == [
        "digits/qcnn",
        "digits/qcnn: classical head",
        "digits/qcnn: no entanglement",
        "logistic regression",
        "RBF SVM",
        "logistic regression, 3 components",
        "RBF SVM, 3 components",
        "majority class",
    ]
    assert table["qubits"].tolist()[:3] == [3, 0, 3]
    assert table["gates"].iloc[0] > table["gates"].iloc[2]
    assert table["auc_macro"].iloc[0] == pytest.approx(
        qkzoo.metrics("study/digits-qcnn")["mean"]["test"]["auc_macro"]
    )
    rows = [
        pd.read_csv(f)["index"].tolist() for f in Path("study").glob("*/fold-1/predictions.csv")
    ]
    assert rows == rows[:1] * 8
    verdicts = pd.read_csv("study/comparisons.csv")
    assert sorted(verdicts["against"]) == sorted(table.index[1:])
    assert verdicts["role"].tolist()[:2] == ["logistic regression", "RBF SVM"]
    assert "logistic regression, 3 components" in verdicts["role"].tolist()
    assert "Nadeau-Bengio" in printed
    assert printed.endswith("The report is study/report.html\n")
    assert "Inside digits/qcnn" in Path("study/report.html").read_text("utf-8")
    assert any(Path("study/figures").glob("digits-qcnn-circuit*.pdf"))


def test_a_failing_model_does_not_lose_the_others(qkzoo, data, pair):
    Path("wild.yaml").write_text(
        "{model: {class_path: HNNQCn, init_args: {channels: [O1], backbone: small_cnn}},"
        " optimizer: {class_path: SGD, init_args: {lr: 1.0e+30}}, trainer: {max_epochs: 3}}"
    )
    Path("odd.yaml").write_text("model: {class_path: HNNQCn, init_args: {channels: [ZZ4]}}")
    error = qkzoo.refuses(f"compare wild.yaml odd.yaml {pair} {data} --workers 1 --out study")
    assert "2 of 4 models failed; wild: in fold 0" in error
    assert "NaN" in error
    assert "ZZ4" in Path("study/odd/error.txt").read_text()
    assert not Path("study/wild/fold-1").exists()
    assert len(qkzoo.metrics("study/line")["folds"]) == 6  # three repeats


def test_resume_adds_what_is_missing_and_refuses_a_change(qkzoo, data, pair):
    options = f"{data} --data.repeats 1 --seed_everything true --workers 1 --out study"
    qkzoo(f"compare guess.yaml {options} --metric accuracy")
    assert "already holds a run" in qkzoo.refuses(f"compare guess.yaml {options}")
    kept = Path("study/guess/fold-0/metrics.json").stat().st_mtime_ns
    shutil.rmtree("study/guess/fold-1")
    assert "test accuracy" in qkzoo(f"compare {pair} {options} --resume")
    assert Path("study/guess/fold-0/metrics.json").stat().st_mtime_ns == kept
    assert Path("study/guess/fold-1/metrics.json").exists()
    assert "c is 1.0, not 2.0" in qkzoo.refuses(f"compare {pair} {options} --resume --model.c 2")
    assert "also compares guess" in qkzoo.refuses(f"compare line.yaml {options} --resume")


def test_array_jobs_share_a_study_and_the_last_gives_the_verdict(qkzoo, data, pair):
    line = f"compare {pair} {data} --data.repeats 1 --workers 1 --out study"
    assert "unfinished" in qkzoo(f"{line} --data.fold 1")
    assert "line is better than guess" in qkzoo(f"{line} --data.fold 0")


def test_a_shared_test_split_gets_one_repeat_and_the_bootstrap(qkzoo, pair):
    printed = qkzoo(f"compare {pair} --data CIFAR10 --data.folds 2 --workers 1 --out study")
    assert "bootstrap" in printed
    assert read_config(Path("study/line"))["data"]["init_args"]["repeats"] == 1


def test_a_models_option_goes_to_those_that_have_it(pair, data, caplog):
    caplog.set_level("INFO")
    plan = planned(f"line.yaml --model.backend torch digits/qcnn {data} --model.components=2")
    line, qcnn = (entry.config["model"]["init_args"] for entry in plan.contenders)
    assert (line["components"], qcnn["components"], qcnn["backend"]) == (2, 2, "torch")
    assert "model.backend is left out for line" in caplog.text


def test_print_config_shows_the_controls_and_trains_nothing(qkzoo, pair, data):
    configs = yaml.safe_load(qkzoo(f"compare {pair} {data} --controls --print_config"))
    assert list(configs) == ["guess", "line", "RBF SVM"]
    assert not Path("runs").exists()


def test_all_take_the_first_recipes_folds():
    for name, options in (("a", "{folds: 3, repeats: 1}"), ("b", "{folds: 4, split_seed: 1}")):
        data = f"data: {{class_path: Digits, init_args: {options}}}"
        Path(f"{name}.yaml").write_text(f"model: {{class_path: Majority}}\n{data}")
    for line, expected in (("a.yaml b.yaml", [3, 1, 0]), ("b.yaml a.yaml", [4, 3, 1])):
        for entry in planned(line).contenders:
            settings = entry.config["data"]["init_args"]
            assert [settings[key] for key in ("folds", "repeats", "split_seed")] == expected


def test_twins_keep_their_models_training_in_every_stage_and_baselines_are_shared(data):
    plan = planned(f"lfw/hqkan lfw/qcnn lfw/fqkan {data} --trainer.max_epochs 7", True)
    entries = {entry.name: entry for entry in plan.contenders}
    assert len(entries) == 3 + 7 + 7
    assert entries["lfw/qcnn"].controls["RBF SVM"] == entries["lfw/fqkan"].controls["RBF SVM"]
    model, twin = (
        stage_configs(entries[n].config) for n in ("lfw/hqkan", "lfw/hqkan: MLP for KAN")
    )
    for stage in model.values():
        stage["model"]["init_args"]["splines"] = False
    assert twin == model


def test_a_twin_overrules_a_stage_that_sets_its_argument(data):
    Path("staged.yaml").write_text(
        "model: {class_path: QCNN}\nstages: [{name: a}, {name: b, model.entangle: true}]"
    )
    config = controls.twin(planned(f"staged.yaml {data}").contenders[0].config, {"entangle": False})
    assert not any(s["model"]["init_args"]["entangle"] for s in stage_configs(config).values())


def test_an_svm_that_would_take_hours_approximates_its_kernel(qkzoo, monkeypatch):
    points = np.random.default_rng(0).normal(size=(600, 2))
    np.savez("rings.npz", X=points, y=np.hypot(*points.T) > 1.2)
    monkeypatch.setattr(controls, "MAX_SVM_WORK", 100)
    monkeypatch.setattr(controls, "_MOST_LANDMARKS", 100)
    data = "--data Arrays --data.path rings.npz --data.folds 2 --data.repeats 1"
    printed = qkzoo(f"compare Logistic {data} --controls --out study")
    assert "approximates its kernel from 100 samples" in printed
    assert qkzoo.metrics("study/rbf-svm")["mean"]["test"]["auc_macro"] > 0.99


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "which models?"),
        ("digits/qcn", "did you mean digits/qcnn?"),
        ("digits/qcnn cifar10/baseline --data.folds 2", "their data is Digits and CIFAR10"),
        ("digits/qcnn --model.colour red", "none of the models has the option --model.colour"),
        ("digits/qcnn --model.layers 0", "layers"),
        ("digits/qcnn --control", "--control is no switch"),
        ("digits/qcnn --metric auc", "auc_macro"),
        ("digits/qcnn --workers 0", "at least 1"),
        ("digits/qcnn --data.folds 1", "at least 2"),
        ("digits/qcnn --data.fold 15", "data.fold must be 0 to 14"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(qkzoo, line, expected):
    assert expected in qkzoo.refuses(f"compare {line} --out study")
    assert not Path("study").exists()


def test_a_fit_has_a_report_that_can_be_rebuilt_without_its_data(qkzoo, tiny, shapes):
    content = dict(np.load(shapes))
    np.savez(shapes, X=content["X"], y=np.array(["<b>", "a_b & 5%", "$x$"])[np.arange(90) % 3])
    qkzoo(f"fit {tiny} --report true --out run")
    page = Path("run/report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert Path("run/figures/explain-errors.pdf").exists()
    assert json.loads(Path("run/model.json").read_text())["size"]["backbones"] == 1
    shapes.unlink()
    qkzoo("report run")
    assert Path("run/report.html").read_text("utf-8") == page


def test_a_report_that_fails_does_not_fail_the_run(qkzoo, data, pair, monkeypatch):
    def fail(*args):
        raise RuntimeError("no fonts")

    monkeypatch.setattr(report, "write_report", fail)
    for command in ("fit --config", "cv --config", "compare --workers 1"):
        out = command.split()[0]
        printed = qkzoo(f"{command} line.yaml {data} --data.repeats 1 --report true --out {out}")
        assert f"Results are in {out}" in printed
        assert "The report" not in printed
