"""A run folder holds one config on one dataset, and takes one command at a time."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from qkzoo.callbacks import Recorder
from qkzoo.runs import claims
from qkzoo.runs.claims import locked

DATA = "--data Arrays --data.path data.npz --data.folds 2 --data.repeats 1"
NETWORK = "--model KANClassifier --model.hidden [2] --trainer.max_epochs 3"


def write_data(edit=0.0):
    """The edit is to a row that a sample of every third one would miss."""
    inputs = np.random.default_rng(0).normal(size=(2400, 2))
    labels = inputs[:, 0] > 0
    inputs[7, 1] += edit
    np.savez("data.npz", X=inputs, y=labels)


@pytest.fixture(autouse=True)
def data(isolated):
    write_data()


@pytest.mark.parametrize(
    ("line", "unfinished"),
    [
        ("fit --model Logistic", None),
        ("cv --model Logistic", None),
        ("cv --model Logistic", "fold-1"),
        ("compare Logistic Majority", "logistic/fold-1"),
    ],
)
def test_resume_refuses_changed_data_and_trains_nothing(qkzoo, line, unfinished):
    qkzoo(f"{line} {DATA} --out run")
    if unfinished:
        shutil.rmtree(f"run/{unfinished}")
    write_data(edit=1)
    assert "has changed since" in qkzoo.refuses(f"{line} {DATA} --out run --resume")
    assert not (unfinished and Path("run", unfinished).exists())
    write_data()
    qkzoo(f"{line} {DATA} --out run --resume")


def test_an_unfinished_fit_is_not_resumed_on_changed_data(qkzoo, monkeypatch):
    def fail(*args):
        raise OSError("power cut")

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "on_fit_end", fail)
        qkzoo.refuses(f"fit {NETWORK} {DATA} --out run")
    write_data(edit=1)
    assert "other data" in qkzoo.refuses(f"fit {NETWORK} {DATA} --out run --resume")


def test_stages_of_other_data_are_not_reused(qkzoo):
    Path("staged.yaml").write_text("stages: [{name: only}]")
    line = f"fit {NETWORK} {DATA} --config staged.yaml"
    qkzoo(f"{line} --out first")
    write_data(edit=1)
    assert "has changed since" in qkzoo.refuses(f"{line} --init_from first --out second")


def test_jobs_on_different_data_are_never_averaged(qkzoo):
    line = f"cv --model Logistic {DATA}"
    qkzoo(f"{line} --data.fold 0 --out jobs")
    write_data(edit=1)
    assert "has changed since" in qkzoo.refuses(f"{line} --data.fold 1 --out jobs")
    qkzoo(f"{line} --data.fold 1 --out apart")
    assert "same data" in qkzoo.refuses("report jobs apart --out both")


@pytest.mark.parametrize(
    "line", ["fit --model Logistic", "cv --model Logistic", "compare Logistic"]
)
def test_a_folder_takes_one_command_at_a_time(qkzoo, monkeypatch, line):
    monkeypatch.setattr(claims, "_PATIENCE", 0.01)
    with locked(Path("run")):
        assert "another command" in qkzoo.refuses(f"{line} {DATA} --out run --resume")
        assert [file.name for file in Path("run").iterdir()] == [".lock"]
    qkzoo(f"{line} {DATA} --out run --resume")
    assert not any(Path("run").rglob(".lock"))


def test_an_array_job_keeps_others_out_of_its_own_fold_only(qkzoo, monkeypatch):
    monkeypatch.setattr(claims, "_PATIENCE", 0.01)
    line = f"cv --model Logistic {DATA} --out run --resume"
    with locked(Path("run/fold-0")):
        qkzoo(f"{line} --data.fold 1")
        assert "another command" in qkzoo.refuses(f"{line} --data.fold 0")
        assert "another command" in qkzoo.refuses(line)


def test_under_slurm_no_checkpoint_of_lightnings_replaces_the_best_epoch(qkzoo):
    qkzoo(f"fit {NETWORK} {DATA} --out plain")
    content = torch.load("plain/last.ckpt")
    for name, value in content["state_dict"].items():
        if name.endswith("coef"):
            value.add_(1)
    Path("requeued").mkdir()
    shutil.copy("plain/config.yaml", "requeued")
    torch.save(content, "requeued/hpc_ckpt_1.ckpt")
    torch.save(content, "hpc_ckpt_1.ckpt")
    os.environ.update(SLURM_NTASKS="1", SLURM_JOB_NAME="job", SLURM_JOB_ID="7", SLURM_PROCID="0")
    os.environ.update(SLURM_LOCALID="0", SLURM_NODEID="0")
    qkzoo(f"fit {NETWORK} {DATA} --out requeued --resume")
    assert qkzoo.metrics("requeued") == qkzoo.metrics("plain")
    qkzoo("predict --ckpt_path plain/best.ckpt --input data.npz --out again.csv")
    own = pd.read_csv("plain/predictions.csv")
    np.testing.assert_allclose(pd.read_csv("again.csv").p_True[own["index"]], own.p_True, atol=1e-6)


def test_a_rebuilt_or_outdated_report_leaves_no_old_verdicts(qkzoo):
    qkzoo(f"compare Logistic Majority {DATA} --report true --out study")
    Path("study/figures/mine.pdf").write_text("a figure of the user's")
    qkzoo("report study/logistic --out study")
    assert not [*Path("study").glob("comparisons.*"), *Path("study").glob("figures/differences.*")]
    qkzoo(f"compare Logistic Majority SVM {DATA} --out study --resume")
    assert not [*Path("study").glob("report.*"), *Path("study").glob("table.*")]
    assert [file.name for file in Path("study/figures").iterdir()] == ["mine.pdf"]
