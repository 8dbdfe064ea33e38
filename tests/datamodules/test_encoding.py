"""From a table with text, gaps, wild values and a large offset, to each use of its model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sympy
import torch
from lightning.pytorch import Trainer
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from qkzoo import Estimator, cross_validate, load
from qkzoo.cli import main
from qkzoo.datamodules import Table, table_samples
from qkzoo.datamodules.folds import Split
from qkzoo.datamodules.recognition import recognise, remember
from qkzoo.experiments.explain import explain
from qkzoo.runs.claims import difference
from qkzoo.zoo import KANClassifier

KAN = "--model KANClassifier --model.hidden [] --model.grid 2 --optimizer.lr 0.05"
QUICK = {"data.folds": 2, "data.repeats": 1}


def people(count=300, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(20, 80, count).round(3),
            "site": 1,
            "ward": random.choice(["east", "north", "west"], count),
            "when": 1_700_000_000 + random.integers(0, 60, count),
        }
    )
    risk = (table.age - 50) / 20 + 2 * (table.ward == "east") + (table.when % 100 - 45) / 20
    table.loc[::25, "age"], table.loc[1::100, "age"], table.loc[2::40, "ward"] = np.nan, -999, None
    return table, np.where(risk > 0, "ill", "well")


def write(path, table, labels):
    table.assign(y=labels).to_csv(path, index=False)
    return f"--data Table --data.path {path} --data.target y"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    data = write(folder / "people.csv", *people())
    line = f"fit {KAN} {data} --trainer.max_epochs 5 --report false --out {folder}/run"
    assert main(line.split()) == 0
    return folder / "run"


@pytest.fixture
def new_rows():
    columns = {"when": [1_700_000_003, 1_700_000_040, 0], "ward": ["west", "south", None]}
    return pd.DataFrame(columns | {"site": 2, "age": [33, np.nan, -500]})


def test_a_run_learns_from_every_kind_of_column_and_rates_the_users_own(run, qkzoo):
    assert qkzoo.metrics(run)["test"]["auc_macro"] > 0.95
    rated = pd.read_csv(run / "importances.csv", index_col=0).iloc[:, 0]
    assert rated.pop("site") == 0
    assert set(rated.index[rated > 0]) == {"age", "ward", "when"}


def test_the_summary_says_what_is_encoded_and_left_out(run):
    assert (
        Table(path=run.parent / "people.csv", target="y")
        .summary()
        .endswith(
            "; categories encoded in 'ward'; gaps filled and marked in 'age', 'ward'; "
            "left out as constant: 'site'"
        )
    )


def test_every_way_to_load_a_checkpoint_gives_the_runs_own_predictions(run):
    scored = pd.read_csv(run / "predictions.csv")
    rows = people()[0].iloc[scored["index"]]
    for model in (load(run / "best.ckpt"), KANClassifier.load_from_checkpoint(run / "best.ckpt")):
        np.testing.assert_allclose(model(rows).softmax(1)[:, 0].detach(), scored.p_ill, atol=1e-5)


def test_predict_and_onnx_take_the_users_own_columns(run, qkzoo, new_rows):
    expected = load(run / "best.ckpt")(new_rows).softmax(1).detach()
    new_rows.to_csv("new.csv", index=False)
    qkzoo(f"predict --ckpt_path {run}/best.ckpt --input new.csv --out p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv")[["p_ill", "p_well"]], expected, atol=1e-5)
    qkzoo(f"export --ckpt_path {run}/best.ckpt --out m.onnx")
    feeds = {name: new_rows[name].to_numpy(float) for name in ("age", "site", "when")}
    feeds["ward"] = new_rows.ward.fillna("").to_numpy(object)
    [received] = onnxruntime.InferenceSession("m.onnx").run(None, feeds)
    np.testing.assert_allclose(received, expected, atol=1e-5)


def test_a_formula_is_the_model_in_the_columns_own_units(run, new_rows):
    model = load(run / "best.ckpt")
    values = model.table_encoder.symbol_values(model.table_encoder.raw_rows(new_rows))
    assert values[0, [0, -1]].tolist() == [33, 1_700_000_003]
    for limits, rows in ((True, 3), (False, 2)):
        formula = model.formula(limits)
        function = sympy.lambdify(formula.symbols, formula.sympy()[0], "math")
        expected = model(new_rows)[:rows, 1].tolist()
        assert [function(*row) for row in values[:rows]] == pytest.approx(expected, abs=1e-4)


def test_edges_are_drawn_over_the_usual_range_in_its_own_units(run):
    data = Table(path=run.parent / "people.csv", target="y")
    panels = explain(load(run / "best.ckpt"), data)["edges-kan"].figure.axes
    drawn = {axes.get_title().split(" →")[0]: axes.lines[0].get_xdata() for axes in panels}
    assert 20 <= min(drawn["age"]) < 30 < 70 < max(drawn["age"]) <= 80
    assert min(drawn["when"]) == pytest.approx(1_700_000_000, abs=10)


def test_another_file_is_scored_without_the_rows_that_the_model_has_met(run, qkzoo):
    (table, labels), (fresh, fresh_labels) = people(), people(50, seed=1)
    met = pd.read_csv(run / "predictions.csv").query("split == 'val'")["index"]
    fresh.loc[:9, "ward"] = "annex"  # It sorts first, so every category gets another number.
    both = pd.concat([fresh, table.iloc[met]]).iloc[:, ::-1]
    write("other.csv", both, np.append(fresh_labels, labels[met]))
    qkzoo(f"test --ckpt_path {run}/best.ckpt --data.path other.csv --out tested")
    expected = load(run / "best.ckpt")(fresh).softmax(1)[:, 0].detach()
    np.testing.assert_allclose(pd.read_csv("tested/predictions.csv").p_ill, expected, atol=1e-5)


def test_rows_that_float32_would_merge_are_told_apart_and_known_alone():
    frame = pd.DataFrame({"when": 1.7e9 + np.arange(40), "x": 0.1})
    samples = table_samples(frame, np.arange(40) % 2, ["a", "b"])
    assert len(set(samples.digests)) == 40
    seen = remember(samples, Split.only("train", np.arange(20)))
    for row, is_known in ((3, True), (23, False)):
        alone = replace(samples, inputs=samples.inputs[[row]], labels=samples.labels[[row]])
        assert recognise(seen, alone).trained_on.tolist() == [is_known]


def test_a_start_from_a_checkpoint_keeps_its_encoder(run, qkzoo):
    table, labels = people(80, seed=2)
    data = write("few.csv", table.fillna({"age": 50}).assign(ward="east"), labels)
    qkzoo(f"fit {KAN} {data} --trainer.max_epochs 1 --ckpt_path {run}/best.ckpt --out more")
    assert load("more/best.ckpt").table_encoder.names == load(run / "best.ckpt").table_encoder.names


def test_a_plain_trainer_leaves_a_model_of_raw_rows(run):
    data = Table(path=run.parent / "people.csv", target="y")
    model = KANClassifier(data.input_shape, data.num_classes, hidden=[])
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    trainer = Trainer(max_epochs=1, accelerator="cpu", **quiet)
    trainer.fit(model, datamodule=data)
    trainer.test(model, datamodule=data, verbose=False)
    torch.testing.assert_close(model(people()[0].iloc[data.split.test]), model.scores.logits)


def test_a_baselines_columns_are_the_tables_own():
    table, labels = people()
    model = Estimator("Logistic", columns=[2]).fit(table, labels)
    assert len(np.unique(model.predict_proba(table)[:, 0].round(6))) == 4  # three wards and a gap


@pytest.mark.parametrize("model", ["Logistic", LogisticRegression()], ids=["ours", "foreign"])
def test_scikit_learn_models_get_the_same_encoding(model):
    assert cross_validate(model, *people(), config=QUICK).table.auc_macro.min() > 0.95


def test_a_pipeline_that_picks_and_encodes_columns_gets_them_as_they_were(new_rows):
    table, labels = people()
    table = table.astype({"ward": "category"})
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        (StandardScaler(), ["when", "site"]),
    )
    pipeline = make_pipeline(steps, LogisticRegression())
    received = Estimator(pipeline).fit(table, labels).predict_proba(new_rows[table.columns])
    expected = pipeline.fit(table, labels).predict_proba(new_rows.fillna({"ward": np.nan}))
    np.testing.assert_allclose(received, expected, atol=1e-6)


def test_a_prediction_beyond_the_training_range_is_that_at_its_edge():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = Estimator(hidden=[2], config={"trainer.max_epochs": 1}).fit(X, X[:, 0] > 0)
    edge = np.array([[X[:, 0].max(), 0, 0]])
    np.testing.assert_array_equal(model.predict_proba(edge * 100), model.predict_proba(edge))


def test_a_tables_fingerprint_is_still_that_of_its_float32_values():
    values = np.random.default_rng(0).normal(size=(60, 2))
    write(Path("clean.csv"), pd.DataFrame(values, columns=["a", "b"]), np.arange(60) % 2)
    now, then = (Table(path="clean.csv", target="y") for _ in range(2))
    then.samples = replace(now.samples, inputs=values.astype(np.float32), categories=None)
    assert now.fingerprint() == then.fingerprint()
    assert now.samples.digest == then.samples.digest


def test_a_released_runs_table_options_mean_todays_defaults():
    then = {"data": {"init_args": {"min_batches": 1}}}
    now = {"min_batches": None, "categorical": [], "header": True}
    assert difference(then, {"data": {"init_args": now}}) is None
    assert "data.header" in difference(then, {"data": {"init_args": now | {"header": False}}})


def test_a_small_table_gets_enough_batches_unless_told_otherwise(run):
    for options, batches in (({}, 8), ({"min_batches": 1}, 2)):
        data = Table(path=run.parent / "people.csv", target="y", **options)
        assert len(data.train_dataloader()) == batches
