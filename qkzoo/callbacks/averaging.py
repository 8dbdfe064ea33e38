"""Validates and saves a moving average of the weights."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from qkzoo._native.torch_internals import lerp_each_
from qkzoo.errors import InputError

_STATISTICS = ".running_mean", ".running_var"


class AverageWeights(Callback):
    """Keeps an exponential moving average of the weights and of BatchNorm's statistics.

    The model holds the average from each validation to the next training batch, so that every
    checkpoint has the weights that were validated. Lightning's own ``WeightAveraging`` leaves the
    average out of a weights-only checkpoint.

    Args:
        decay: The weight of a step, relative to the next. The initial weights have none.
    """

    def __init__(self, decay: float = 0.99) -> None:
        if not 0 <= decay < 1:
            raise InputError(f"decay must be at least 0 and below 1, not {decay}")
        self.decay = decay
        self.aside: list[Tensor] = []  # the average, or the trained weights while it is in use
        self.in_use = False
        self.updates = 0
        self._step = 0

    def state_dict(self) -> dict[str, Any]:
        return {"aside": self.aside, "in_use": self.in_use, "updates": self.updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.aside, self.in_use = state_dict["aside"], state_dict["in_use"]
        self.updates = state_dict["updates"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        start = self.aside or _weights(pl_module)
        self.aside = [tensor.to(pl_module.device, copy=True) for tensor in start]
        self._step = trainer.global_step

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self._use(pl_module, average=False)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if trainer.global_step == self._step:  # Gradients are still accumulating.
            return
        self._step, self.updates = trainer.global_step, self.updates + 1
        share = (1 - self.decay) / (1 - self.decay**self.updates)
        lerp_each_(self.aside, _weights(pl_module), share)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            self._use(pl_module, average=True)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._use(pl_module, average=True)

    def _use(self, model: LightningModule, average: bool) -> None:
        if average != self.in_use and self.updates:
            for tensor, other in zip(_weights(model), self.aside, strict=True):
                held = tensor.clone()
                tensor.copy_(other)
                other.copy_(held)
            self.in_use = average


def _weights(model: LightningModule) -> list[Tensor]:
    statistics = (x for name, x in model.named_buffers() if name.endswith(_STATISTICS))
    return [tensor.detach() for tensor in (*model.parameters(), *statistics)]
