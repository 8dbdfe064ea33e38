"""Builds the optimiser and its schedule from LightningCLI's ``class_path`` sections."""

import inspect
from collections.abc import Iterable
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfigType
from torch import nn
from torch.optim import Adam, Optimizer

import qkzoo.zoo.schedules  # noqa: F401  Imported so that recipes can name them without a module.
from qkzoo.errors import checked_by_library
from qkzoo.references import resolve

ADAM = {"class_path": "torch.optim.Adam"}


@checked_by_library("optimizer")
def build_optimizer(
    spec: dict[str, Any], parameters: Iterable[nn.Parameter], trainer: Trainer
) -> Optimizer:
    kind, options = resolve(spec["class_path"]), dict(spec.get("init_args", {}))
    chosen = any(options.get(key) is not None for key in ("fused", "foreach"))
    # Lightning cannot clip a fused optimiser's gradients under mixed precision.
    clips_mixed = trainer.gradient_clip_val and "mixed" in str(trainer.precision)
    if issubclass(kind, Adam) and not chosen and not clips_mixed:
        options["fused"] = True
    optimizer: Optimizer = kind([p for p in parameters if p.requires_grad], **options)
    return optimizer


@checked_by_library("lr_scheduler")
def build_schedule(
    spec: dict[str, Any], optimizer: Optimizer, trainer: Trainer
) -> LRSchedulerConfigType:
    """A schedule that takes ``total_steps`` moves every batch, and any other every epoch."""
    kind, options = resolve(spec["class_path"]), dict(spec.get("init_args", {}))
    by_batch = "total_steps" in inspect.signature(kind).parameters
    if by_batch and options.get("total_steps") is None:
        options["total_steps"] = max(1, int(trainer.estimated_stepping_batches))
    return {
        "scheduler": kind(optimizer, **options),
        "interval": "step" if by_batch else "epoch",
        "monitor": options.get("monitor", "val_loss"),
        "strict": False,  # An epoch without validation has nothing to monitor.
    }
