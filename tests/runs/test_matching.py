"""A checkpoint is never scored on the samples that it has met."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkzoo.zoo import load

MODEL = "--model KANClassifier --model.hidden [2] --trainer.max_epochs 1"


def table(kind="floats", rows=200, seed=0):
    random = np.random.default_rng(seed)
    values = (
        random.normal(size=(rows, 4)) if kind == "floats" else random.integers(2, size=(rows, 4))
    )
    return pd.DataFrame(values, columns=list("abcd")).assign(y=np.arange(rows) * 2 // rows)


@pytest.fixture
def trained(qkzoo):
    def train(frame, options=""):
        frame.to_csv("own.csv", index=False)
        qkzoo(f"fit {MODEL} --data Table --data.path own.csv --data.target y {options} --out run")
        return pd.read_csv("run/predictions.csv").groupby("split")["index"].agg(list)

    return train


def scored(out):
    return pd.read_csv(f"{out}/predictions.csv")["index"].tolist()


@pytest.mark.parametrize("kind", ["floats", "bits"])
@pytest.mark.parametrize("path", ["own.csv", "other.csv"])
def test_a_file_in_another_order_gives_the_runs_own_scores(qkzoo, trained, kind, path):
    trained(frame := table(kind))
    frame.sort_values(["y", "a", "b"]).to_csv(path, index=False)
    for command, split in (("test", "test"), ("validate", "val")):
        qkzoo(f"{command} --ckpt_path run/best.ckpt --data.path {path} --out {split}")
        now, then = (qkzoo.metrics(run)[split] for run in (split, "run"))
        assert now["samples"] == then["samples"]
        assert now["loss"] == pytest.approx(then["loss"])


@pytest.mark.filterwarnings("ignore:The data's values")
def test_rounded_values_are_scored_only_in_their_old_order(qkzoo, trained):
    parts = trained(frame := table())
    frame.round(3).to_csv("moved.csv", index=False)
    qkzoo("test --ckpt_path run/best.ckpt --data.path moved.csv --out tested")
    assert scored("tested") == parts["test"]
    frame.round(3).sort_values(["y", "a"]).to_csv("own.csv", index=False)
    assert "has changed since" in qkzoo.refuses("test --ckpt_path run/best.ckpt")


def test_training_rows_in_an_outside_file_are_left_out_whatever_their_labels(qkzoo, trained):
    parts = trained(frame := table())
    mixed = pd.concat([frame[:100].assign(y=1), table(rows=30, seed=1)])
    np.savez("outside.npz", x_test=mixed.drop(columns="y"), y_test=mixed.y)
    qkzoo("test --ckpt_path run/best.ckpt --data Arrays --data.path outside.npz --out tested")
    assert scored("tested") == [row for row in parts["test"] if row < 100] + list(range(100, 130))


def test_new_data_of_common_rows_is_scored_whole(qkzoo, trained):
    trained(table("bits"))
    table("bits", rows=100, seed=1).to_csv("new.csv", index=False)
    qkzoo("test --ckpt_path run/best.ckpt --data.path new.csv --out tested")
    assert len(scored("tested")) == 100


def test_new_rows_of_a_group_that_was_trained_on_are_left_out(qkzoo, trained):
    parts = trained(frame := table().assign(patient=np.arange(200) // 4), "--data.group patient")
    visits = table(rows=50, seed=1).assign(patient=range(50))
    pd.concat([frame, visits]).to_csv("own.csv", index=False)
    qkzoo("test --ckpt_path run/best.ckpt --out tested")
    assert scored("tested") == parts["test"] + sorted({200 + row // 4 for row in parts["test"]})


def test_another_fold_of_its_own_data_is_refused(qkzoo, trained):
    trained(table(), "--data.fold 0")
    assert "has met all 40" in qkzoo.refuses("test --ckpt_path run/best.ckpt --data.fold 1")


def test_a_run_that_starts_from_a_checkpoint_is_not_scored_on_its_samples(qkzoo, trained):
    parts = trained(table())
    line = "fit --config run/config.yaml --ckpt_path run/best.ckpt --data.split_seed 1 --out more"
    qkzoo(line)
    more = pd.read_csv("more/predictions.csv")
    assert set() < set(more[more.split == "test"]["index"]) < set(parts["test"])
    first, second = (load(f"{run}/best.ckpt").provenance.seen for run in ("run", "more"))
    assert set(first["train"].tolist()) < set(second["train"].tolist())


def test_an_export_holds_no_digest(qkzoo, trained):
    trained(table())
    qkzoo("export --ckpt_path run/best.ckpt --out model.onnx")
    digest = load("run/best.ckpt").provenance.seen["train"][0]
    assert digest.numpy().tobytes() in Path("run/best.ckpt").read_bytes()
    for form in (digest.numpy().tobytes(), str(int(digest)).encode()):
        assert form not in Path("model.onnx").read_bytes()


@pytest.mark.parametrize("known", ["t", "y"])
def test_a_missing_column_is_not_read_from_its_namesake(qkzoo, trained, known):
    frame = table().rename(columns={"a": "t", "b": known.upper()})
    trained(frame)
    frame.drop(columns=known.upper()).to_csv("new.csv", index=False)
    error = qkzoo.refuses("predict --ckpt_path run/best.ckpt --input new.csv")
    assert f"has no column {known.upper()!r}" in error


def test_predict_reads_colours_where_training_did(qkzoo):
    images = np.random.default_rng(0).random((40, 4, 4, 4), np.float32)
    np.savez("cubes.npz", X=images, y=np.arange(40) % 2)
    qkzoo(f"fit {MODEL} --data Arrays --data.path cubes.npz --data.channels last --out run")
    qkzoo("predict --ckpt_path run/best.ckpt --input cubes.npz --out again.csv")
    own = pd.read_csv("run/predictions.csv")
    np.testing.assert_allclose(pd.read_csv("again.csv").p_1[own["index"]], own.p_1, atol=1e-6)
