"""Loops over batches that leave out Lightning's hooks and logging, where nothing would use them.

Those cost about as much as a small model's whole step. The Trainer still runs the fit around these
loops, and they keep its counters, so weights, history and checkpoints are the same either way.
"""

import inspect
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.loops.training_epoch_loop import _TrainingEpochLoop
from lightning.pytorch.plugins import Precision
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn

from qkzoo.analysis.metric_list import METRICS
from qkzoo.callbacks import AverageWeights, EpochSeed, GridUpdate, Progress, Recorder
from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.batches import Batch
from qkzoo.layers.probing import evaluating
from qkzoo.zoo import Classifier

_CALLBACKS = (AverageWeights, EpochSeed, GridUpdate, Progress, Recorder)
# Any other option of the trainer must have Lightning's default.
_OPTIONS = {
    *("accelerator", "devices", "precision", "callbacks", "logger", "num_sanity_val_steps"),
    *("max_epochs", "limit_train_batches", "limit_val_batches", "limit_test_batches"),
    *("gradient_clip_val", "gradient_clip_algorithm", "deterministic", "benchmark"),
    *("default_root_dir", "enable_checkpointing", "enable_model_summary", "enable_progress_bar"),
}
_DEFAULTS = {name: each.default for name, each in inspect.signature(Trainer).parameters.items()}
_MONITORS = {None, "train_loss", *(f"val_{name}" for name in METRICS)}


def is_plain(config: Config, trainer: Trainer, model: Classifier, data: KFoldDataModule) -> bool:
    """Whether a fit is one CPU process in float32, with no logger and no hooks but qkzoo's."""
    changed = {name for name, value in config["trainer"].items() if value != _DEFAULTS.get(name)}
    schedule = (config.get("lr_scheduler") or {}).get("init_args", {})
    return (
        changed <= _OPTIONS
        and schedule.get("monitor") in _MONITORS
        and type(trainer.strategy) is SingleDeviceStrategy
        and trainer.strategy.root_device.type == "cpu"
        and type(trainer.precision_plugin) is Precision
        and not (trainer.loggers or trainer.num_sanity_val_steps)
        and all(type(each) in _CALLBACKS for each in trainer.callbacks)  # type: ignore[attr-defined]
        and model.automatic_optimization
        and _keeps_hooks(model, Classifier, LightningModule)
        and _keeps_hooks(data, KFoldDataModule, LightningDataModule)
    )


def use_lean_loops(trainer: Trainer) -> None:
    """Put them in a trainer that has not run yet, and will not resume from a checkpoint."""
    trainer.fit_loop.epoch_loop = _LeanEpoch(trainer)


def score_leanly(trainer: Any, split: str) -> bool:
    """Give a model that lean loops have trained its ``scores``. Return whether that was done."""
    limit = getattr(trainer, f"limit_{split}_batches")
    is_whole = isinstance(limit, float) and limit == 1  # The whole number 1 means one batch.
    is_lean = isinstance(trainer.fit_loop.epoch_loop, _LeanEpoch)
    if not (is_lean and is_whole) or trainer.progress_bar_callback:
        return False
    trainer.state.fn = TrainerFn.VALIDATING if split == "val" else TrainerFn.TESTING
    _evaluate(trainer, getattr(trainer.datamodule, f"{split}_dataloader")(), None)
    trainer.lightning_module.gather_scores()
    return True


@torch.no_grad()
def _evaluate(trainer: Any, batches: Iterable[Batch], count: int | None) -> None:
    """Give the model the first ``count`` batches of a held-out part, in eval mode."""
    model = trainer.lightning_module
    with evaluating(model):
        for index, batch in _as_inputs(trainer, batches, count):
            model.validation_step(batch, index)


class _LeanEpoch(_TrainingEpochLoop):
    """One epoch of training, and its validation."""

    def run(self, data_fetcher: Any) -> None:
        trainer: Any = self.trainer
        model, count = trainer.lightning_module, trainer.num_training_batches
        model.plain_log = trainer.callback_metrics  # A schedule and the progress bar read these.
        self.reset()
        for index, batch in _as_inputs(trainer, trainer.train_dataloader, count):
            self.batch_progress.increment_by(1, is_last_batch=index + 1 == count)
            for callback in trainer.callbacks:
                callback.on_train_batch_start(trainer, model, batch, index)
            loss = self._step(model, batch, index)
            self.update_lr_schedulers("step", update_plateau_schedulers=False)
            if self.batch_progress.is_last_batch:
                self.update_lr_schedulers("epoch", update_plateau_schedulers=False)
            for callback in trainer.callbacks:
                callback.on_train_batch_end(trainer, model, loss, batch, index)
            self._batches_that_stepped += 1
        if count := sum(self.val_loop.max_batches):
            self._validate(trainer, model, int(count))

    def _step(self, model: Classifier, batch: Batch, index: int) -> Any:
        trainer, progress = self.trainer, self.automatic_optimization.optim_progress.optimizer
        (optimizer,) = trainer.optimizers

        def closure() -> Tensor:  # LBFGS calls it several times.
            loss = model.training_step(batch, index)
            for group in optimizer.param_groups:  # zero_grad, without its costly wrappers
                for parameter in group["params"]:
                    parameter.grad = None
            progress.zero_grad.increment_by(1)
            loss.backward()
            if trainer.gradient_clip_val:
                model.clip_gradients(optimizer, trainer.gradient_clip_val)
            return loss.detach()

        loss = optimizer.step(closure=closure)
        progress.step.increment_by(1)
        return loss

    def _validate(self, trainer: Any, model: Classifier, count: int) -> None:
        trainer.validating = True
        for callback in trainer.callbacks:
            callback.on_validation_start(trainer, model)
        _evaluate(trainer, trainer.val_dataloaders, count)
        self.val_loop.batch_progress.reset_on_run()
        self.val_loop.batch_progress.increment_by(count, is_last_batch=True)
        model.on_validation_epoch_end()
        trainer.training = True


def _as_inputs(
    trainer: Any, batches: Iterable[Batch], count: int | None
) -> Iterator[tuple[int, Batch]]:
    """Yield numbered batches as the model takes them."""
    for index, batch in enumerate(islice(batches, count)):
        if trainer.received_sigterm:
            raise SIGTERMException
        yield index, trainer.datamodule.on_after_batch_transfer(batch, 0)


def _keeps_hooks(instance: object, ours: type, lightnings: type) -> bool:
    """Whether a model or a dataset overrides none of Lightning's methods beyond what qkzoo does."""
    return all(
        getattr(type(instance), name) is getattr(ours, name) and name not in vars(instance)
        for name in _methods(lightnings)
    )


@cache
def _methods(kind: type) -> list[str]:
    functions = inspect.getmembers_static(kind, inspect.isfunction)
    return [name for name, _ in functions if name[0] != "_" and not hasattr(nn.Module, name)]
