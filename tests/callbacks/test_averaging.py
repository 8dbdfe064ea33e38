import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from torch.utils.data import DataLoader, TensorDataset

from qkzoo.callbacks import AverageWeights, Recorder
from qkzoo.zoo import CNN


def trained(*callbacks):
    torch.manual_seed(0)
    model = CNN((1, 4, 4), 2, channels=[2], hidden=3, dropout=0)
    loader = DataLoader(TensorDataset(torch.rand(16, 1, 4, 4), torch.arange(16) % 2), batch_size=4)
    options = {"max_epochs": 2, "accumulate_grad_batches": 2, "barebones": True}
    Trainer(accelerator="cpu", callbacks=list(callbacks), **options).fit(model, loader, loader)
    return model


def flat(model):
    floats = [x.flatten() for x in model.state_dict().values() if x.is_floating_point()]
    return torch.cat(floats)


def test_the_result_is_the_weighted_mean_of_an_undisturbed_runs_steps():
    batches = []
    trained(LambdaCallback(on_train_batch_end=lambda _, model, *rest: batches.append(flat(model))))
    weights = 0.5 ** torch.tensor([3.0, 2, 1, 0])
    expected = weights @ torch.stack(batches[1::2]) / weights.sum()
    torch.testing.assert_close(flat(trained(AverageWeights(0.5))), expected)


def test_the_best_checkpoint_was_validated_and_a_resumed_run_is_exact(qkzoo, shapes, monkeypatch):
    run = f"fit --config vww/cnn-kan --data Arrays --data.path {shapes} --data.batch_size 16"
    run += " --trainer.max_epochs 3 --monitor loss"
    qkzoo(f"{run} --out whole")

    def fail(self, trainer, *args):
        if trainer.current_epoch == 2:
            raise OSError("power cut")

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "on_train_batch_end", fail)
        qkzoo.refuses(f"{run} --out cut")
    qkzoo(f"{run} --out cut --resume")

    whole, cut = (pd.read_csv(f"{o}/history.csv").drop(columns="seconds") for o in ("whole", "cut"))
    pd.testing.assert_frame_equal(whole, cut, check_exact=True)
    assert qkzoo.metrics("cut") == qkzoo.metrics("whole")
    assert qkzoo.metrics("whole")["val"]["loss"] == pytest.approx(whole["val_loss"].min(), abs=1e-7)
