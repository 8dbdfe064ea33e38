import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from qkzoo.callbacks import GridUpdate, Recorder
from qkzoo.datamodules import Arrays
from qkzoo.kan import KANLayer
from qkzoo.zoo import Classifier, load

CALLBACK = {"class_path": "GridUpdate", "init_args": {"epochs": [0, 2], "refine": {1: 4, 3: 8}}}


@pytest.fixture
def fit(shapes):
    callbacks = json.dumps([CALLBACK], separators=(",", ":"))
    return (
        f"fit --config digits/kan --data Arrays --data.path {shapes} --data.batch_size 16 "
        "--data.min_batches 1 --model.hidden [3] --trainer.max_epochs 5 "
        f"--trainer.callbacks {callbacks}"
    )


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


class Stack(Classifier):
    """Lone layers, one of them frozen, behind a BatchNorm."""

    def __init__(self, optimizer=torch.optim.Adam):
        super().__init__((3,), 2)
        self.body = nn.Sequential(nn.BatchNorm1d(3), KANLayer(3, 4), KANLayer(4, 2))
        self.freeze_part("body.2")
        self.optimizer = optimizer

    def forward(self, inputs):
        return self.body(inputs)

    def configure_optimizers(self):
        return self.optimizer(self.parameters(), lr=0.01)


def train(model, callback, epochs):
    torch.manual_seed(0)
    loader = DataLoader(TensorDataset(3 * torch.randn(40, 3), torch.arange(40) % 2), 20)
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, barebones=True, callbacks=callback)
    trainer.fit(model, loader)
    return trainer


@pytest.mark.parametrize("name", ["Adam", "SGD", "Adagrad", "LBFGS"])
def test_the_optimiser_trains_the_refined_coefficients(name):
    model = Stack(getattr(torch.optim, name))
    train(model, GridUpdate([1], {1: 9}), 2)
    layer = model.body[1]
    assert (layer.grid, model.body[2].grid) == (9, 5)
    assert layer.knots.std(0).min() > 0  # Each input has knots of its own now.
    assert model.body[0].training
    coef, (optimizer,) = layer.coef.detach().clone(), model.trainer.optimizers
    layer.coef.grad = torch.ones_like(coef)
    optimizer.step(lambda: torch.tensor(1.0))
    assert not torch.equal(layer.coef, coef)


def test_the_schedule_goes_on_and_every_checkpoint_loads(qkzoo, fit):
    qkzoo(f"{fit} --out run")
    qkzoo(f"{fit} --trainer.callbacks [] --out plain")
    assert pd.read_csv("run/history.csv").lr.equals(pd.read_csv("plain/history.csv").lr)
    assert load("run/last.ckpt").kan.layers[0].grid == 8
    steps = torch.load("run/last.ckpt")["optimizer_states"][0]["state"]
    assert (steps[0]["step"], steps[1]["step"]) == (2 * 4, 5 * 4)  # coef, then scale_base


def test_a_best_epoch_from_before_a_refinement_is_what_gets_scored(qkzoo, fit, monkeypatch):
    consider = Recorder._consider
    monkeypatch.setattr(Recorder, "_consider", lambda own, *args: own.best or consider(own, *args))
    qkzoo(f"{fit} --out run")
    assert load("run/best.ckpt").kan.layers[0].grid == 3
    first = pd.read_csv("run/history.csv").val_loss[0]
    assert qkzoo.metrics("run")["val"]["loss"] == pytest.approx(first)


@pytest.mark.parametrize("epoch", [2, 3])
def test_a_resumed_run_is_exact(qkzoo, fit, monkeypatch, epoch):
    def die(_, trainer, *args):
        if trainer.current_epoch == epoch:
            raise OSError("the disk is full")

    qkzoo(f"{fit} --out whole")
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "on_train_batch_end", die)
        qkzoo.refuses(f"{fit} --out broken")
    qkzoo(f"{fit} --out broken --resume")
    torch.testing.assert_close(
        weights("broken/last.ckpt"), weights("whole/last.ckpt"), atol=0, rtol=0
    )


def test_only_training_data_moves_the_knots(qkzoo, fit, shapes):
    split, content = Arrays(path=str(shapes)).split, dict(np.load(shapes))
    content["X"][np.r_[split.val, split.test]] ^= 255
    np.savez("changed.npz", **content)
    qkzoo(f"{fit} --out one")
    qkzoo(f"{fit} --data.path changed.npz --out two")
    torch.testing.assert_close(weights("one/last.ckpt"), weights("two/last.ckpt"), atol=0, rtol=0)


def test_weight_averaging_leaves_the_training_as_it_was(qkzoo, fit):
    qkzoo(f"{fit} --out plain")
    qkzoo(f"{fit} --trainer.callbacks+ AverageWeights --out averaged")
    plain, averaged = (pd.read_csv(f"{run}/history.csv") for run in ("plain", "averaged"))
    assert plain.train_loss.equals(averaged.train_loss)
    assert not plain.val_loss.equals(averaged.val_loss)


def test_ddp_ranks_agree_after_a_refinement():
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run([sys.executable, __file__], check=True, env=environment)
    first, second = (torch.load(f"rank-{rank}.pt") for rank in range(2))
    assert first["coef"].shape[1] == 9 + 3
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_bad_settings_and_models_without_a_kan_are_refused(qkzoo, tiny):
    with pytest.raises(ValueError, match=r"each grid in refine.*got 0"):
        GridUpdate(refine={3: 0})
    assert "HNNQCn has none" in qkzoo.refuses(f"fit {tiny} --trainer.callbacks+ GridUpdate")


class Saving(Stack):
    def on_train_end(self):
        torch.save(self.body[1].state_dict(), Path(f"rank-{self.global_rank}.pt"))


if __name__ == "__main__":
    data = TensorDataset(3 * torch.randn(40, 3), torch.arange(40) % 2)
    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp_fork", "barebones": True}
    Trainer(max_epochs=3, callbacks=GridUpdate([1], {1: 9}), **options).fit(
        Saving(), DataLoader(data, 10)
    )
