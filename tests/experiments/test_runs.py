from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import accuracy_score, roc_auc_score

from qkzoo.callbacks import Recorder
from qkzoo.datamodules import Arrays
from qkzoo.zoo import load


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def test_fit_writes_a_run_whose_metrics_follow_from_its_predictions(qkzoo, tiny):
    printed = qkzoo(f"fit {tiny}")
    (run,) = Path("runs").iterdir()
    expected = {"config.yaml", "best.ckpt", "last.ckpt", "history.csv", "predictions.csv"}
    assert {file.name for file in run.iterdir()} >= expected
    table = pd.read_csv(run / "predictions.csv")
    assert list(table) == ["split", "index", "label", "prediction", "p_dark", "p_grey", "p_light"]
    for split, part in table.groupby("split"):
        metrics = qkzoo.metrics(run)[split]
        auc = roc_auc_score(part.label, part.filter(regex="^p_"), multi_class="ovr")
        assert metrics["accuracy"] == accuracy_score(part.label, part.prediction)
        assert metrics["auc_macro"] == pytest.approx(auc, abs=1e-6)
        assert f"{metrics['loss']:.4f}" in printed


def test_the_best_epoch_is_scored_and_patience_stops_the_run(qkzoo, tiny):
    qkzoo(f"fit {tiny} --trainer.max_epochs 60 --optimizer.lr 1 --patience 2 --out run")
    losses = pd.read_csv("run/history.csv").val_loss
    assert len(losses) == losses.argmin() + 3 < 60
    assert qkzoo.metrics("run")["val"]["loss"] == pytest.approx(losses.min())


def test_nothing_but_training_data_reaches_the_weights(qkzoo, tiny, shapes):
    split, content = Arrays(path=str(shapes)).split, dict(np.load(shapes))
    content["X"][np.r_[split.val, split.test]] ^= 255
    np.savez("changed.npz", **content)
    qkzoo(f"fit {tiny} --out one")
    qkzoo(f"fit {tiny} --data.path changed.npz --out two")
    torch.testing.assert_close(weights("one/last.ckpt"), weights("two/last.ckpt"), atol=0, rtol=0)
    mean = content["X"][split.train].mean() / 255
    assert load("one/best.ckpt").standardize.mean.item() == pytest.approx(mean)


def test_the_seed_decides_the_result(qkzoo, tiny):
    for out, seed in (("a", 1), ("b", 1), ("c", 2), ("drawn", "true")):
        qkzoo(f"fit {tiny} --seed_everything {seed} --out {out}")
    qkzoo("fit --config drawn/config.yaml --out redrawn")
    assert qkzoo.metrics("a") == qkzoo.metrics("b") != qkzoo.metrics("c")
    assert qkzoo.metrics("drawn") == qkzoo.metrics("redrawn")


@pytest.mark.parametrize("command", ["fit", "cv", "test --ckpt_path run/best.ckpt"])
def test_a_run_is_never_overwritten(qkzoo, tiny, command):
    qkzoo(f"fit {tiny} --out run")
    before = {file: file.read_bytes() for file in Path("run").iterdir()}
    assert "already holds a run" in qkzoo.refuses(f"{command} {tiny} --out run")
    assert {file: file.read_bytes() for file in Path("run").iterdir()} == before


def test_cv_reports_each_fold_and_their_mean(qkzoo, tiny):
    assert "3 folds" in qkzoo(f"cv {tiny} --data.folds 3 --out cv")
    results = qkzoo.metrics("cv")
    assert results["folds"] == [qkzoo.metrics(f"cv/fold-{k}") for k in range(3)]
    losses = [fold["test"]["loss"] for fold in results["folds"]]
    assert results["mean"]["test"]["loss"] == pytest.approx(np.mean(losses))
    assert results["std"]["test"]["loss"] == pytest.approx(np.std(losses, ddof=1))
    tested = pd.concat(pd.read_csv(file) for file in Path("cv").glob("*/predictions.csv"))
    assert sorted(tested[tested.split == "test"]["index"]) == list(range(90))


def test_folds_run_as_separate_jobs_give_the_same_cv(qkzoo, tiny):
    qkzoo(f"cv {tiny} --data.folds 2 --out whole")
    qkzoo(f"cv {tiny} --data.folds 2 --data.fold 1 --out jobs")
    assert not Path("jobs/metrics.json").exists()
    qkzoo(f"cv {tiny} --data.folds 2 --data.fold 0 --out jobs")
    assert qkzoo.metrics("jobs") == qkzoo.metrics("whole")


@pytest.mark.parametrize(
    "schedule", ["OneCycle", "InverseSqrt", "Plateau --lr_scheduler.patience 0"]
)
def test_a_resumed_run_ends_as_an_uninterrupted_one(qkzoo, tiny, monkeypatch, schedule):
    run = f"fit {tiny} --trainer.max_epochs 5 --data.batch_size 16 --data.augment.rotation 20"
    run += f" --optimizer.lr 0.3 --lr_scheduler {schedule}"
    qkzoo(f"{run} --out whole")

    def fail(self, trainer, *args):
        if trainer.current_epoch == 3:
            raise OSError("power cut")

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "on_train_batch_end", fail)
        qkzoo.refuses(f"{run} --out cut")
    error = qkzoo.refuses(f"{run} --data.batch_size 8 --out cut --resume")
    assert "data.batch_size is 16, not 8" in error
    qkzoo(f"{run} --out cut --resume")

    histories = [
        pd.read_csv(f"{out}/history.csv").drop(columns="seconds") for out in ("whole", "cut")
    ]
    pd.testing.assert_frame_equal(*histories, check_exact=True)
    assert qkzoo.metrics("cut") == qkzoo.metrics("whole")


@pytest.mark.parametrize(
    "options",
    [
        "--trainer.fast_dev_run true",
        "--trainer.max_epochs 0",
        "--trainer.check_val_every_n_epoch 2",
        "--trainer.num_sanity_val_steps 2",
        "--trainer.precision 64-true",
        "--trainer.precision bf16-mixed --trainer.gradient_clip_val 1",
        "--trainer.logger true --trainer.log_every_n_steps 1 --trainer.enable_progress_bar false",
        "--trainer.callbacks EarlyStopping --trainer.callbacks.monitor val_accuracy",
        "--data.batch_size 59",
    ],
)
def test_lightnings_options_work(qkzoo, tiny, options):
    qkzoo(f"fit {tiny} {options} --out run")
    qkzoo("test --ckpt_path run/best.ckpt --out again")
    assert qkzoo.metrics("again")["test"] == qkzoo.metrics("run")["test"]


@pytest.mark.parametrize("command", ["fit", "cv"])
def test_a_run_that_would_score_nothing_is_refused_before_it_trains(qkzoo, tiny, command):
    limits = "--trainer.limit_val_batches 0 --trainer.limit_test_batches 0"
    assert "nothing would be scored" in qkzoo.refuses(f"{command} {tiny} {limits} --out run")
    assert not list(Path().glob("run/**/*.ckpt"))


def test_a_skipped_split_is_left_out_and_cannot_be_scored_alone(qkzoo, tiny):
    qkzoo(f"fit {tiny} --trainer.limit_val_batches 0 --out run")
    assert list(qkzoo.metrics("run")) == ["test"]
    error = qkzoo.refuses("validate --ckpt_path run/best.ckpt --trainer.limit_val_batches 0")
    assert "set --trainer.limit_val_batches above 0" in error


def test_fit_goes_on_from_a_checkpoint(qkzoo, tiny):
    run = f"fit {tiny} --lr_scheduler InverseSqrt"
    qkzoo(f"{run} --out first")
    qkzoo(f"{run} --trainer.max_epochs 3 --ckpt_path first/last.ckpt --out more")
    qkzoo(f"{run} --trainer.max_epochs 3 --out whole")
    qkzoo(f"{run} --trainer.max_epochs 0 --ckpt_path first/best.ckpt --out same")
    torch.testing.assert_close(weights("more/last.ckpt"), weights("whole/last.ckpt"))
    assert qkzoo.metrics("same") == qkzoo.metrics("first")
