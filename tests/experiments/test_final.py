from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkzoo.checkpoint import read_checkpoint
from qkzoo.datamodules import Arrays

FINAL = "--data.test_fraction 0"


def write_arrays(path, seed, **sizes):
    random, arrays = np.random.default_rng(seed), {}
    for split, size in sizes.items():
        arrays[f"y_{split}"] = labels = np.arange(size) % 2
        arrays[f"x_{split}"] = random.normal(labels[:, None], size=(size, 3))
    np.savez(path, **arrays)


def test_a_final_network_has_validation_scores_and_none_called_test(qkzoo, tiny):
    printed = qkzoo(f"fit {tiny} {FINAL} --out run --report true")
    assert "no test score" in printed
    assert list(qkzoo.metrics("run")) == ["val"]
    assert set(pd.read_csv("run/predictions.csv")["split"]) == {"val"}
    seen = read_checkpoint("run/best.ckpt").provenance.seen
    assert len(seen["train"]) + len(seen["val"]) == 90

    page = Path("run/report.html").read_text("utf-8")
    assert "on validation, not a test" in page
    assert "on test" not in page
    assert not Path("run/table.csv").exists()
    assert "On test" not in qkzoo("report run")
    assert "final model" in qkzoo.refuses("report run run --out both")

    qkzoo("validate --ckpt_path run/best.ckpt --out again")
    assert qkzoo.metrics("again") == qkzoo.metrics("run")
    assert "final model" in qkzoo.refuses("test --ckpt_path run/best.ckpt")
    assert "met all" in qkzoo.refuses("test --ckpt_path run/best.ckpt --data.test_fraction 0.2")


@pytest.mark.parametrize(("val_fraction", "train", "val"), [(0.15, 60, 10), (0, 70, 0)])
def test_a_datasets_own_test_split_is_trained_on(val_fraction, train, val):
    write_arrays("own.npz", 0, train=40, val=10, test=20)
    split = Arrays(path="own.npz", test_fraction=0, val_fraction=val_fraction).split
    assert (len(split.train), len(split.val), len(split.test)) == (train, val, 0)
    assert set(range(50, 70)) <= set(split.train)


def test_a_final_baseline_trains_on_every_sample_and_is_tested_on_new_ones_alone(qkzoo):
    write_arrays("own.npz", 0, train=40, val=10, test=20)
    write_arrays("new.npz", 1, train=40, test=30)
    fit = f"fit --model Logistic --data Arrays --data.path own.npz {FINAL} --out run"
    assert "nothing was scored" in " ".join(qkzoo(f"{fit} --report true").split())
    assert "70 train, 0 validation" in Path("run/report.html").read_text("utf-8")
    qkzoo(f"{fit} --resume")
    assert qkzoo.metrics("run") == {}

    for command in ("test", "validate"):
        assert "final model" in qkzoo.refuses(f"{command} --ckpt_path run/best.ckpt")
    Path("copy.npz").write_bytes(Path("own.npz").read_bytes())
    qkzoo.refuses("test --ckpt_path run/best.ckpt --data.path copy.npz")
    qkzoo("test --ckpt_path run/best.ckpt --data.path new.npz --out new")
    assert qkzoo.metrics("new")["test"]["samples"] == 30


@pytest.mark.parametrize(
    "command", ["cv --model Logistic", "compare Logistic SVM", "fit --model SVM --data.fold 1"]
)
def test_folds_refuse_to_go_without_a_test_part(qkzoo, shapes, command):
    line = f"{command} --data Arrays --data.path {shapes} {FINAL} --out run"
    assert "one final model" in qkzoo.refuses(line)
    assert not Path("run").exists()


def test_a_network_without_validation_can_still_be_exported(qkzoo):
    write_arrays("own.npz", 0, train=40, test=20)
    data = f"--data Arrays --data.path own.npz {FINAL} --data.val_fraction 0"
    model = "--model QCNN --model.components 2 --model.layers 1"
    qkzoo(f"fit {model} {data} --trainer.max_epochs 1 --out run")
    assert "training samples" in qkzoo("export --ckpt_path run/best.ckpt --out model.qasm")
