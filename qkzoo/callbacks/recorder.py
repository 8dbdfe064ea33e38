"""Keeps a run folder's checkpoints and history, and stops a run that no longer improves."""

import io
import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from qkzoo.analysis.metrics import MetricName
from qkzoo.files import write_bytes, write_csv

Epoch = dict[str, float]  # one row of history.csv


class AtomicCheckpointIO(TorchCheckpointIO):
    """Leaves the previous checkpoint whole if writing the next one fails."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # Writing a file itself, torch reports a full disk obscurely.
        torch.save(checkpoint, content)
        write_bytes(Path(path), content.getbuffer())


class Recorder(Checkpoint):
    """Writes ``history.csv``, ``best.ckpt`` and ``last.ckpt`` after every epoch.

    Args:
        folder: The run folder.
        monitor: The validation metric that picks the best epoch; the loss breaks ties.
        patience: Stop after this many validated epochs without a better one.
    """

    def __init__(self, folder: Path, monitor: MetricName, patience: int | None = None) -> None:
        if patience is not None and patience < 1:
            raise ValueError(f"patience must be at least 1, not {patience}")
        self.folder = folder
        self.monitor = monitor
        self.patience = patience
        self.history: list[Epoch] = []
        self.best: tuple[float, float] | None = None
        self.waited = 0
        self._start = self._rate = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best, "waited": self.waited}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
        if (self.folder / "best.ckpt").exists():  # not so if the checkpoint is another run's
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
            scalars, pl_module.metrics = pl_module.metrics.scalars(), None
            row |= {f"val_{name}": value for name, value in scalars.items()}
            self._consider(trainer, scalars)
        self.history.append(row | {"seconds": round(time.perf_counter() - self._start, 4)})
        if trainer.is_global_zero:
            columns = max((list(epoch) for epoch in self.history), key=len)
            rows = ([epoch.get(column) for column in columns] for epoch in self.history)
            write_csv(self.folder / "history.csv", columns, rows)
        # Written last: a run that dies before this repeats the epoch, and rewrites the rest.
        trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)
        self._stop_if_stale(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best is None:  # With nothing validated, the best model is the last.
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=True)

    def _consider(self, trainer: Trainer, scalars: dict[str, Any]) -> None:
        value = -scalars["loss"] if self.monitor == "loss" else scalars[self.monitor]
        merit = (-math.inf if value is None else value, -scalars["loss"])
        if self.best is None or merit > self.best:
            self.best, self.waited = merit, 0
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=True)
        else:
            self.waited += 1

    def _stop_if_stale(self, trainer: Trainer) -> None:
        if self.patience is not None and self.waited >= self.patience:
            trainer.should_stop = True
