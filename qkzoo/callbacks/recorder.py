"""Keeps a fit's history and its best epoch, and stops a fit that no longer improves."""

import math
import time
from copy import deepcopy
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor

from qkzoo.analysis.metric_list import METRICS, MetricName
from qkzoo.errors import InputError
from qkzoo.files import write_records

Epoch = dict[str, float]  # one row of history.csv


class Recorder(Checkpoint):
    """Notes each epoch, and keeps the best one's weights.

    Args:
        folder: Gets ``history.csv``, ``best.ckpt`` and ``last.ckpt`` after every epoch. Without
            one, the best weights stay in memory.
        monitor: The validation metric that picks the best epoch; the loss breaks ties.
        patience: Stop after this many validated epochs without a better one.
    """

    def __init__(
        self, folder: Path | None, monitor: MetricName, patience: int | None = None
    ) -> None:
        if patience is not None and patience < 1:
            raise InputError(f"patience must be at least 1, not {patience}")
        self.folder = folder
        self.monitor = monitor
        self.patience = patience
        self.history: list[Epoch] = []
        self.best: tuple[float, float] | None = None
        self.best_weights: dict[str, Any] = {}  # if there is no folder
        self.waited = 0
        self._start = self._rate = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best, "waited": self.waited}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
        # The file is missing if the checkpoint is another run's.
        if self.folder and (self.folder / "best.ckpt").exists():
            self.best, self.waited = state_dict["best"], state_dict["waited"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_stale(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start = time.perf_counter()
        self._rate = float(trainer.optimizers[0].param_groups[0]["lr"])

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not self._start:  # A resumed run replays the end of its last epoch.
            return
        row = {"epoch": trainer.current_epoch, "lr": self._rate, "train_loss": pl_module.train_loss}
        if pl_module.metrics is not None:
            scalars, pl_module.metrics = pl_module.metrics.scalars, None
            row |= {f"val_{name}": value for name, value in scalars.items()}
            self._consider(trainer, scalars)
        self.history.append(row | {"seconds": round(time.perf_counter() - self._start, 4)})
        if self.folder:
            if trainer.is_global_zero:
                write_records(self.folder / "history.csv", self.history)
            # Written last: a run that dies before this repeats the epoch, and rewrites the rest.
            trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)
        self._stop_if_stale(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best is None:  # With nothing validated, the best model is the last.
            self._keep_as_best(trainer)

    def _consider(self, trainer: Trainer, scalars: dict[str, Any]) -> None:
        value, sign = scalars[self.monitor], 1 if METRICS[self.monitor].higher_is_better else -1
        merit = (-math.inf if value is None else sign * value, -scalars["loss"])
        if self.best is None or merit > self.best:
            self.best, self.waited = merit, 0
            self._keep_as_best(trainer)
        else:
            self.waited += 1

    def _keep_as_best(self, trainer: Trainer) -> None:
        if self.folder:
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=True)
        else:
            self.best_weights = weights = trainer.lightning_module.state_dict()
            for name, value in weights.items():  # Cloning a tensor is many times as fast.
                weights[name] = value.clone() if isinstance(value, Tensor) else deepcopy(value)

    def _stop_if_stale(self, trainer: Trainer) -> None:
        if self.patience is not None and self.waited >= self.patience:
            trainer.should_stop = True
