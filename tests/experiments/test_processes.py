"""Real processes: two ranks on loopback, and runs that are killed."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

QKZOO = [sys.executable, "-m", "qkzoo"]
TWO_RANKS = "--trainer.accelerator cpu --trainer.devices 2 --trainer.strategy ddp"

# Starting ranks is slow, so one pair of them runs many commands.
COMMANDS = """
import json, sys
from qkzoo.cli import main
for line in json.load(open(sys.argv[1])):
    if main(line.split()):
        sys.exit(f"failed: {line}")
"""


def torchrun(lines):
    Path("commands.py").write_text(COMMANDS)
    Path("lines.json").write_text(json.dumps([f"{line} {TWO_RANKS}" for line in lines]))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, *loopback, "commands.py", "lines.json"], check=True, timeout=900)


def assert_same_tables(one, other):
    pd.testing.assert_frame_equal(pd.read_csv(one), pd.read_csv(other), atol=1e-5, rtol=0)


def test_lightning_starts_the_second_rank_for_a_whole_cv(qkzoo, tiny):
    line = f"cv {tiny} --data.folds 2 {TWO_RANKS} --report false"
    subprocess.run([*QKZOO, *line.split()], check=True, timeout=600)
    (run,) = Path("runs").iterdir()
    qkzoo(f"test --ckpt_path {run}/fold-1/best.ckpt --out alone")
    together, alone = qkzoo.metrics(run)["folds"][1]["test"], qkzoo.metrics("alone")["test"]
    assert together["samples"] == 45
    assert together["confusion_matrix"] == alone["confusion_matrix"]
    assert together["loss"] == pytest.approx(alone["loss"], abs=1e-6)


def test_every_model_trains_under_torchrun_and_scores_as_on_one_device(qkzoo, shapes):
    from qkzoo.commands.parser import CommandParser
    from qkzoo.configs import recipes

    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    own_data = {"table/formula": "--data.path iris.csv --data.target target"}
    families = {}  # one recipe for each model class and kind of step
    for recipe in recipes():
        args = ["--config", recipe, *own_data.get(recipe, "").split()]
        config = CommandParser.create().read(args)[0].config
        steps = tuple(stage.get("step") for stage in config["stages"] or [])
        if "baselines" not in config["model"]["class_path"]:
            families.setdefault((config["model"]["class_path"], steps), recipe)
    runs = {recipe: recipe.replace("/", "-") for recipe in families.values()}
    short = "--trainer.max_epochs 2 --trainer.limit_train_batches 2 --report false"
    outside = f"--data Arrays --data.path {shapes} --data.folds 2 --data.fold 0"
    torchrun(
        [
            *(
                f"fit --config {recipe} {own_data.get(recipe, '')} {short} --out {run}"
                for recipe, run in runs.items()
            ),
            f"fit --config digits/baseline {outside} {short} --out odd",
            f"compare digits/baseline Logistic --data.folds 2 --data.repeats 1 {short} --out study",
            "test --ckpt_path odd/best.ckpt --out test-2",
            f"predict --ckpt_path odd/best.ckpt --input {shapes} --out predict-2.csv",
        ]
    )

    for run in runs.values():
        qkzoo(f"test --ckpt_path {run}/best.ckpt --out {run}-1")
        losses = [qkzoo.metrics(out)["test"]["loss"] for out in (run, f"{run}-1")]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4), run
    for model in ("digits-baseline", "logistic"):
        folds = qkzoo.metrics(f"study/{model}")["folds"]
        assert [fold["test"]["samples"] for fold in folds] == [899, 898]
    qkzoo("test --ckpt_path odd/best.ckpt --out test-1")
    qkzoo(f"predict --ckpt_path odd/best.ckpt --input {shapes} --out predict-1.csv")
    assert_same_tables("test-1/predictions.csv", "test-2/predictions.csv")
    assert_same_tables("predict-1.csv", "predict-2.csv")


@pytest.mark.skipif(os.name == "nt", reason="it sends POSIX signals")
def test_a_staged_cv_outlives_every_signal(qkzoo, tiny):
    Path("stages.yaml").write_text("stages: [{name: one}, {name: two}]")
    line = f"cv {tiny} --config stages.yaml --data.folds 2 --trainer.max_epochs 12"
    line += " --data.batch_size 4 --data.augment.hflip true --report false"
    for number, stage in [
        (signal.SIGINT, "fold-0/one"),
        (signal.SIGTERM, "fold-0/two"),
        (signal.SIGKILL, "fold-1/one"),
    ]:
        process = subprocess.Popen(
            [*QKZOO, *line.split(), "--out", "cut", "--resume"],
            # A shell's background jobs, and so their children, ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        while not Path("cut", stage, "last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(number)
        assert process.wait() in (128 + number, -number)
        assert not Path("cut/metrics.json").exists()
    qkzoo(f"{line} --out cut --resume")
    qkzoo(f"{line} --out whole")
    assert qkzoo.metrics("cut") == qkzoo.metrics("whole")
