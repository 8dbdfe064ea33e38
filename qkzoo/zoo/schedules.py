"""Learning-rate schedules that need no length or peak: they take those from the run."""

import math

from lightning.pytorch.cli import ReduceLROnPlateau
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR, LRScheduler, OneCycleLR


class Cosine(CosineAnnealingLR):
    """Falls along half a cosine, batch by batch, from the optimiser's rate to ``min_lr``."""

    def __init__(
        self, optimizer: Optimizer, total_steps: int | None = None, min_lr: float = 0.0
    ) -> None:
        super().__init__(optimizer, total_steps or 1, min_lr)


class OneCycle(OneCycleLR):
    """Rises to the optimiser's rate over the first ``warmup`` share of the run, then falls."""

    def __init__(
        self, optimizer: Optimizer, total_steps: int | None = None, warmup: float = 0.3
    ) -> None:
        peaks = [group["lr"] for group in optimizer.param_groups]
        steps = total_steps or 1
        # torch divides by zero when the warm-up is exactly one step long.
        warmup = warmup / 2 if warmup * steps == 1 else warmup
        super().__init__(optimizer, peaks, steps, pct_start=warmup)


class Plateau(ReduceLROnPlateau):
    """Scales the rate by ``factor`` when validation loss has not fallen for ``patience`` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 0.5, patience: int = 3, min_lr: float = 0.0
    ) -> None:
        super().__init__(optimizer, "val_loss", factor=factor, patience=patience, min_lr=min_lr)


class InverseSqrt(LRScheduler):
    """Divides the optimiser's rate by the square root of the epoch, counted from 1."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        return [rate / math.sqrt(self.last_epoch + 1) for rate in self.base_lrs]
