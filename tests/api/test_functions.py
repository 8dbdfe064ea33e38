import logging
import os
import random
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from nbclient import NotebookClient
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import qkzoo as library
from qkzoo.datamodules import Digits
from qkzoo.errors import InputError
from qkzoo.runs import stages

WINE = load_wine(as_frame=True)
X, Y = WINE.data, WINE.target_names[WINE.target]
SHORT = {"data.folds": 2, "data.repeats": 1, "trainer.max_epochs": 2}


def test_importing_qkzoo_imports_nothing_heavy():
    code = "import qkzoo, sys; print(*(m for m in ('numpy', 'torch') if m in sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_cross_validate_gives_the_command_lines_scores_and_predictions(qkzoo):
    result = library.cross_validate("digits/kan", X, Y, config=SHORT)
    X.assign(kind=Y).to_parquet("wine.parquet")
    data = "--data Table --data.path wine.parquet --data.target kind --data.folds 2"
    qkzoo(f"cv --config digits/kan {data} --trainer.max_epochs 2 --out run")
    for fold, metrics in enumerate(qkzoo.metrics("run")["folds"]):
        row = result.table.loc[fold]
        assert (row.loss, row.val_loss) == (metrics["test"]["loss"], metrics["val"]["loss"])
        own = result.predictions.query(f"fold == {fold}").drop(columns="fold")
        stored = pd.read_csv(f"run/fold-{fold}/predictions.csv")
        pd.testing.assert_frame_equal(own.reset_index(drop=True), stored)


def test_labels_stay_as_given_and_groups_stay_whole():
    labels, groups = WINE.target * 10 - 10, [f"vat {k % 20}" for k in range(len(X))]
    table = library.cross_validate("Logistic", X.to_numpy(), labels, groups).predictions
    assert table.label.tolist() == labels[table["index"]].tolist()
    tested = table[table.split == "test"]
    assert tested.groupby(np.array(groups)[tested["index"]]).fold.nunique().max() == 1


def test_a_datamodule_or_a_recipes_own_data_serves_too():
    given = library.cross_validate("Logistic", data=Digits(folds=2)).table
    own = library.cross_validate(
        "digits/kan", config={"model": "Logistic", **SHORT, "trainer.callbacks": None}
    ).table
    pd.testing.assert_frame_equal(given, own)


def test_a_study_has_the_columns_of_its_files_and_takes_any_contender():
    by_name = make_pipeline(
        make_column_transformer((StandardScaler(), ["alcohol", "proline"])), LinearSVC()
    )
    circuit = library.Estimator("QCNN", components=3, layers=1)
    models = [circuit, by_name, GaussianNB, "sklearn.tree.DecisionTreeClassifier"]
    study = library.compare(models, X, Y, controls=True, config=SHORT)
    scores = study.table.set_index("model")
    assert scores.qubits["QCNN"] == 3
    assert "QCNN: classical head" in scores.index
    assert 0.85 < scores.auc_macro["LinearSVC pipeline"] < scores.auc_macro["GaussianNB"]
    assert not hasattr(by_name[-1], "coef_")
    assert study.report("folder").exists()
    pd.testing.assert_frame_equal(study.table, pd.read_parquet("folder/table.parquet"))
    assert list(study.verdicts) == list(pd.read_csv("folder/comparisons.csv"))


def test_a_scikit_learn_model_is_named_by_its_import_path_on_the_command_line(qkzoo, monkeypatch):
    Path("my_models.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\nfrom sklearn.pipeline import make_pipeline\n"
        "pipeline = make_pipeline(GaussianNB(var_smoothing=0.5))"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    models = "my_models.pipeline sklearn.naive_bayes.GaussianNB --model.var_smoothing 0.5"
    qkzoo(f"compare {models} --data Digits --data.folds 2 --data.repeats 1 --out study")
    expected = library.cross_validate(GaussianNB(var_smoothing=0.5), data=Digits(folds=2)).table
    for folder in ("my_models-pipeline", "sklearn-naive_bayes-gaussiannb"):
        losses = [fold["test"]["loss"] for fold in qkzoo.metrics(f"study/{folder}")["folds"]]
        assert losses == expected.loss.tolist()


def process_state():
    loggers = [logging.getLogger(name) for name in ("", "qkzoo", "lightning.pytorch")]
    return {
        "random": (random.getstate(), np.random.get_state()[1].tolist()),  # noqa: NPY002
        "torch": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "environment": dict(os.environ),
        "logging": [(each.level, list(each.handlers)) for each in loggers],
        "files": list(Path().rglob("*")),
    }


@pytest.mark.parametrize("workers", [1, 2])
def test_a_study_leaves_the_process_and_the_folder_as_they_were(workers, capfd):
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        before = process_state()
        config = SHORT | {"trainer.deterministic": True}
        library.compare(
            ["digits/kan", "Forest"], X, Y, config=config, workers=workers, progress=False
        )
        assert process_state() == before
    finally:
        torch.set_num_threads(threads)
    assert capfd.readouterr() == ("", "")


def test_with_out_a_study_is_stored_resumed_and_read_by_the_command_line(qkzoo, monkeypatch):
    def study(c, **options):
        models = {"line": LogisticRegression(C=c), "bayes": GaussianNB()}
        return library.compare(models, X / X.std(), Y, config=SHORT, out="study", **options)

    first = study(1)
    qkzoo("report study --out again")
    pd.testing.assert_frame_equal(first.table, pd.read_parquet("again/table.parquet"))
    with pytest.raises(FileExistsError, match="another `out`, or continue it with resume=True"):
        study(1)
    with pytest.raises(InputError, match="cannot resume"):
        study(2, resume=True)
    monkeypatch.setattr(stages, "learner_for", lambda *args: pytest.fail("it trained again"))
    pd.testing.assert_frame_equal(study(1, resume=True).verdicts, first.verdicts)


def test_a_model_that_fails_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="LogisticRegression failed"):
        study = library.compare([LogisticRegression(C=-1), "Majority"], X, Y, config=SHORT)
    assert study.table.model.tolist() == ["Majority"]
    assert "left out" in study.notes[0]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"config": {"data.folds": 50}}, 'use config={"data.folds": 48}'),
        ({"config": {"model.layer": 1}}, 'did you mean config["model.layers"]?'),
        ({"workers": 0}, "`workers` must be at least 1"),
        ({"y": Y[:-1]}, "178 inputs but 177 labels"),
        ({"y": [None, *Y[1:]]}, "y is missing for sample 0"),
        ({"X": X.assign(colour=np.inf)}, "sample 0 has an infinite 'colour'"),
        ({"X": None, "y": None}, "which data?"),
    ],
)
def test_a_mistake_is_named_as_python_writes_it(arguments, expected):
    with pytest.raises(InputError) as refusal:
        library.cross_validate("QCNN", **{"X": X, "y": Y, **arguments})
    assert expected in str(refusal.value)


def test_a_notebook_shows_one_bar_the_verdicts_and_the_figures():
    cell = """
import qkzoo, torch
from sklearn.datasets import load_wine
from qkzoo.zoo import Classifier

class Line(Classifier):
    def __init__(self, input_shape, num_classes):
        super().__init__(input_shape, num_classes)
        self.linear = torch.nn.Linear(input_shape[0], num_classes)

    def forward(self, inputs):
        return self.linear(inputs.log())

config = {"data.repeats": 1, "trainer.max_epochs": 2}
qkzoo.compare({"<b>": Line, "SVM": "SVM"}, *load_wine(return_X_y=True), config=config, workers=2)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    *streams, shown = NotebookClient(notebook, timeout=600).execute().cells[0].outputs
    printed = "".join(each.text for each in streams)
    assert printed.count("\n") == 1
    assert "10/10" in printed
    page = shown.data["text/html"]
    assert "SVM is better than &lt;b&gt;" in page
    assert page.count("data:image/svg+xml") >= 5
    assert not list(Path().iterdir())
