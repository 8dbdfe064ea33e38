"""Makes each epoch's dropout and shots depend on the seed and the epoch alone."""

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer


def derive_seed(*keys: int) -> int:
    """Mix numbers into one seed, so that neighbouring keys give unrelated streams."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def seed_torch(seed: int, device: torch.device) -> None:
    """``torch.manual_seed`` takes a millisecond to note the seed for each kind of accelerator."""
    (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(seed)


class EpochSeed(Callback):
    """Seeds torch at the start of every epoch, so that a resumed run draws the same numbers."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        seed = derive_seed(self.seed, trainer.current_epoch, trainer.global_rank)
        seed_torch(seed, pl_module.device)
