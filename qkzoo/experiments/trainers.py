"""Builds Lightning's Trainer, and scores a model with it."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException

from qkzoo.analysis.scores import Scores
from qkzoo.callbacks import Progress
from qkzoo.callbacks.recorder import AtomicCheckpointIO
from qkzoo.datamodules import KFoldDataModule
from qkzoo.zoo import Classifier


@contextmanager
def plain_lightning() -> Iterator[None]:
    """Silence Lightning's chatter, and turn its exceptions into the ones that the CLI reports."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        # Lightning still uses a class that torch has deprecated.
        warnings.filterwarnings("ignore", ".*LeafSpec")
        # Frozen parts are in eval mode on purpose.
        warnings.filterwarnings("ignore", ".*in eval mode at the start of training")
        # What is logged has been gathered from all ranks already, and is logged by the epoch.
        warnings.filterwarnings("ignore", ".*sync_dist=True|.*smaller than the logging interval")
        try:
            yield
        except MisconfigurationException as error:
            raise ValueError(error) from error
        except SIGTERMException:  # Lightning would exit with 0, as if the run had finished.
            sys.exit(143)
        except SystemExit as stop:  # It answers Ctrl-C by exiting, too.
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise stop.__context__ from None
            raise


def build_trainer(
    section: Namespace,
    folder: Path,
    callbacks: Sequence[Callback] = (),
    tracked: WandbLogger | None = None,
) -> Trainer:
    """Build a config's trainer, adding to its callbacks. ``tracked`` replaces its WandbLogger."""
    if not torch.cuda.is_available():  # Else Lightning has every optimiser step look for a driver.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"
    options = section.as_dict()
    own, plugins = _as_list(options["callbacks"]), _as_list(options["plugins"])
    has_bar = any(isinstance(callback, ProgressBar) for callback in own)
    if options["enable_progress_bar"] is not False and not has_bar:
        own.append(Progress(folder.name))
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(AtomicCheckpointIO())
    options |= {"callbacks": [*own, *callbacks], "plugins": plugins}
    options["default_root_dir"] = options["default_root_dir"] or folder
    if tracked is not None:
        others = (each for each in _as_list(options["logger"]) if isinstance(each, Logger))
        options["logger"] = [tracked, *(o for o in others if not isinstance(o, WandbLogger))]
    return Trainer(**options)


def heed_sigterm(trainer: Trainer) -> None:
    """Lightning catches the signal during every call, but acts on it only while it trains."""
    if trainer.received_sigterm:
        raise SIGTERMException


def require_batches(trainer: Trainer, splits: Sequence[str]) -> None:
    limits = [f"limit_{split}_batches" for split in splits]
    if not any(getattr(trainer, limit) for limit in limits):
        raise ValueError(f"nothing would be scored; set --trainer.{limits[-1]} above 0")


def score(
    trainer: Trainer, model: Classifier, data: KFoldDataModule, splits: Sequence[str]
) -> dict[str, Scores]:
    """Return the model's scores on "val" or "test", unless the trainer's limits skip one."""
    require_batches(trainer, splits)
    scores: dict[str, Scores] = {}
    for split in splits:
        torch.manual_seed(0)  # Finite shots give the same scores whenever a checkpoint is scored.
        model.scores = None
        evaluate = trainer.validate if split == "val" else trainer.test
        evaluate(model, datamodule=data, verbose=False)
        heed_sigterm(trainer)
        if model.scores is not None:
            scores[split] = model.scores
    return scores


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] * (value is not None)
