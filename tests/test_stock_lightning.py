"""qkzoo's models and DataModules need none of its runner."""

import sys
from pathlib import Path

import pytest
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningCLI

from qkzoo.datamodules import Digits, KFoldDataModule
from qkzoo.zoo import Classifier, KANClassifier, load


def test_a_plain_trainer_fits_tests_and_saves_a_whole_checkpoint():
    model, data = KANClassifier((1, 8, 8), 10), Digits(batch_size=16)
    trainer = Trainer(max_epochs=2, logger=False, enable_progress_bar=False, accelerator="cpu")
    trainer.fit(model, data)
    (scores,) = trainer.test(model, data, verbose=False)
    assert scores["test_accuracy"] > 0.8
    path = trainer.checkpoint_callback.best_model_path
    for loaded in (load(path), KANClassifier.load_from_checkpoint(path)):
        assert trainer.test(loaded, data, verbose=False) == [pytest.approx(scores)]


def test_a_stock_lightning_cli_fits_from_yaml(monkeypatch):
    Path("stock.yaml").write_text(
        """
model:
  class_path: qkzoo.zoo.QCNN
  init_args: {input_shape: [1, 8, 8], num_classes: 10, components: 4, layers: 2}
data: {class_path: qkzoo.datamodules.Digits, init_args: {batch_size: 32, fold: 1}}
optimizer: {class_path: torch.optim.Adam, init_args: {lr: 0.1}}
trainer: {max_epochs: 2, logger: false, enable_progress_bar: false, accelerator: cpu}
seed_everything: 0
"""
    )
    monkeypatch.setattr(sys, "argv", ["train.py", "fit", "--config", "stock.yaml"])
    cli = LightningCLI(
        Classifier, KFoldDataModule, subclass_mode_model=True, subclass_mode_data=True
    )
    assert cli.trainer.callback_metrics["val_auc_macro"] > 0.75
