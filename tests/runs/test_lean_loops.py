"""The lean loops are held to Lightning's own, bit for bit."""

import io
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import class_images

from qkzoo.api.data import given_data
from qkzoo.api.recipes import whole_recipe
from qkzoo.runs.learners import networks
from qkzoo.runs.preparation import Datasets, TaskMaker
from qkzoo.runs.stages import run
from qkzoo.zoo import KANClassifier

LABELS = np.arange(81) % 3
IMAGES = class_images(LABELS, (8, 8))
KAN = {"model.hidden": [3]}
GRID = {"class_path": "GridUpdate", "init_args": {"epochs": [1], "refine": {2: 7}}}
CASES = {
    "callbacks": ("KANClassifier", KAN | {"trainer.callbacks": [GRID, "AverageWeights"]}),
    "dropout, augmentation and a schedule by batch": (
        "CNN",
        {"model.channels": [4], "data.augment.hflip": True, "lr_scheduler": "OneCycle"},
    ),
    "shots, limits and a schedule by epoch": (
        "QCNN",
        {"model.components": 2, "model.layers": 1, "model.shots": 32, "lr_scheduler": "InverseSqrt"}
        | {f"trainer.limit_{part}_batches": 1 for part in ("train", "val", "test")},
    ),
    "a plateau, clipping and an early stop": (
        "KANClassifier",
        KAN
        | {"lr_scheduler": "Plateau", "lr_scheduler.patience": 0, "optimizer.lr": 3.0}
        | {"patience": 2, "trainer.max_epochs": 12, "trainer.gradient_clip_val": 0.01},
    ),
    "LBFGS without validation": (
        "KANClassifier",
        KAN
        | {
            "optimizer": "torch.optim.LBFGS",
            "optimizer.max_iter": 2,
            "trainer.limit_val_batches": 0,
        },
    ),
}


def task_of(model, options):
    given = given_data(IMAGES, LABELS, None, None, {})
    common = {"trainer.max_epochs": 4, "trainer.accelerator": "cpu", "data.batch_size": 8}
    config = whole_recipe(model, common | {"optimizer.lr": 0.02}, given, options, {}).config
    return replace(TaskMaker(config, Datasets(given.arrays)).task(None), keeps_optimizer=True)


def comparable(value):
    """Turn a result's parts into plain data, without the clock's readings."""
    if isinstance(value, bytes):
        value = torch.load(io.BytesIO(value), weights_only=True)
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key != "seconds"}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return value.tolist() if isinstance(value, torch.Tensor | np.ndarray) else value


@pytest.fixture
def lean_fits(monkeypatch):
    """The trainers that were given the lean loops."""
    trainers, use = [], networks.use_lean_loops
    monkeypatch.setattr(networks, "use_lean_loops", lambda t: trainers.append(t) or use(t))
    return trainers


@pytest.mark.parametrize("case", CASES)
def test_weights_history_scores_and_checkpoints_are_lightnings(case, lean_fits, monkeypatch):
    def outcome(folder):
        result = run(task_of(*CASES[case]), folder)
        last = (folder / "last.ckpt").read_bytes() if folder else result.last
        logits = {part: each.logits for part, each in result.predictions.items()}
        return comparable([result.epochs, result.metrics, logits, result.best, last])

    for name in ("lean", "lightning"):
        Path(name).mkdir()
    in_memory, stored = outcome(None), outcome(Path("lean"))
    monkeypatch.setattr(networks, "is_plain", lambda *_: False)
    assert in_memory == outcome(None)
    assert stored == outcome(Path("lightning"))
    assert in_memory[:3] == stored[:3]
    assert len(lean_fits) == 2
    if "plateau" in case:
        assert len(stored[0]) < 12
        assert stored[0][-1]["lr"] < 3


class Hooked(KANClassifier):
    def on_after_backward(self):
        self.zero_grad()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Hooked, {}),
        (KANClassifier, {"trainer.accumulate_grad_batches": 2}),
        (KANClassifier, {"trainer.precision": "bf16-mixed"}),
        (
            KANClassifier,
            {"trainer.logger": {"class_path": "CSVLogger", "init_args": {"save_dir": "logs"}}},
        ),
        (KANClassifier, {"trainer.callbacks": ["LambdaCallback"]}),
    ],
)
def test_anything_else_is_left_to_lightning(model, options, lean_fits):
    run(task_of(model, KAN | {"trainer.max_epochs": 1} | options))
    assert lean_fits == []


class Terminated(KANClassifier):
    steps = 0

    def objective(self, inputs, labels):
        Terminated.steps += 1
        self.log("steps", float(self.steps))
        os.kill(os.getpid(), signal.SIGTERM)
        return super().objective(inputs, labels)


def test_sigterm_ends_a_fit_after_its_step(lean_fits):
    with pytest.raises(SystemExit, match="143"):
        run(task_of(Terminated, KAN))
    assert (len(lean_fits), Terminated.steps) == (1, 1)


class Diverging(KANClassifier):
    def forward(self, inputs):
        logits = super().forward(inputs)
        if not self.training:
            logits[1, 0] = torch.nan
        return logits


def test_one_output_that_is_not_finite_ends_a_fit(lean_fits):
    with pytest.raises(FloatingPointError, match="outputs are NaN or infinite in epoch 0"):
        run(task_of(Diverging, KAN))
    assert len(lean_fits) == 1
