"""A progress bar that costs next to nothing a step."""

import sys
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm


class Progress(ProgressBar):
    """One bar for a whole fit or evaluation. Its metrics change once an epoch."""

    def __init__(self, title: str = "") -> None:
        super().__init__()
        self.title = title
        self._enabled = True
        self._bar: Any = None

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        batches, epochs = self.total_train_batches, max(trainer.max_epochs or 0, 0)
        self._open(batches * epochs or None, initial=batches * trainer.current_epoch, leave=True)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        shown = {
            name: f"{float(trainer.callback_metrics[name]):.3f}"
            for name in ("val_loss", "val_accuracy")
            if name in trainer.callback_metrics
        }
        self._bar.set_postfix(epoch=trainer.current_epoch + 1, **shown, refresh=False)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self._open(int(np.sum(trainer.num_val_batches)), delay=1, leave=False)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open(int(np.sum(trainer.num_test_batches)), delay=1, leave=False)

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open(sum(trainer.num_predict_batches), delay=1, leave=False)

    def on_validation_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.state.fn != "fit":
            self._bar.update()

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self._bar.update()

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    on_test_batch_end = on_predict_batch_end = on_train_batch_end
    on_exception = teardown

    def _open(self, total: float | None, **options: Any) -> None:
        self._bar = tqdm(
            desc=self.title,
            total=total,
            unit="batch",
            dynamic_ncols=True,
            disable=not self._enabled,
            mininterval=0.2 if sys.stderr.isatty() else 10,  # A log file keeps every refresh.
            **options,
        )
