"""Builds Lightning's Trainer, and scores a model with it."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback
from lightning.pytorch import Trainer as LightningTrainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.plugins import CheckpointIO, TorchCheckpointIO
from lightning.pytorch.trainer.connectors import callback_connector
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.utilities.exceptions import SIGTERMException

from qkzoo.analysis.scores import Scores
from qkzoo.callbacks import Progress
from qkzoo.callbacks.seeding import seed_torch
from qkzoo.checkpoint import serialize
from qkzoo.config import Config, build
from qkzoo.datamodules import KFoldDataModule
from qkzoo.errors import InputError, checked_by_library
from qkzoo.files import write_bytes
from qkzoo.runs.lean_loops import score_leanly
from qkzoo.zoo import Classifier


class AtomicCheckpointIO(TorchCheckpointIO):
    """Leaves the previous checkpoint whole if writing the next one fails."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        # Writing a file itself, torch reports a full disk obscurely.
        if not Path(path).name.startswith("hpc_ckpt_"):  # A requeued job goes on from last.ckpt.
            write_bytes(Path(path), serialize(checkpoint))


class _NamedCheckpointsOnly(_CheckpointConnector):
    """Under SLURM, Lightning would load any hpc_ckpt file nearby, even to score a model."""

    _hpc_resume_path = None


class Trainer(LightningTrainer):
    """Lightning's, but it loads no checkpoint unasked, and can give one without a file."""

    def __init__(self, **options: Any) -> None:
        # Lightning would search all installed packages for callbacks, for every new trainer.
        no_search = patch.object(callback_connector, "_load_external_callbacks", _no_callbacks)
        with nullcontext() if _has_installed_callbacks() else no_search:
            super().__init__(**options)
        self._checkpoint_connector = _NamedCheckpointsOnly(self)

    def checkpoint(self, weights_only: bool = False) -> dict[str, Any]:
        return self._checkpoint_connector.dump_checkpoint(weights_only)


@contextmanager
def plain_lightning() -> Iterator[None]:
    """Silence Lightning's needless warnings, and turn its exceptions into ours."""
    with warnings.catch_warnings():
        # Lightning still uses a class that torch has deprecated.
        warnings.filterwarnings("ignore", ".*LeafSpec")
        # Frozen parts are in eval mode on purpose.
        warnings.filterwarnings("ignore", ".*in eval mode at the start of training")
        # A model is built again from its config, which names a lambda too, not from its hparams.
        warnings.filterwarnings("ignore", ".*removed from hparams because it cannot be pickled")
        # Data may be too small for a validation part.
        warnings.filterwarnings("ignore", "Total length of .* is zero")
        # What is logged has been gathered from all ranks already, and is logged by the epoch.
        warnings.filterwarnings("ignore", ".*sync_dist=True|.*smaller than the logging interval")
        try:
            yield
        except MisconfigurationException as error:
            raise InputError(error) from error
        except SIGTERMException:  # Lightning would exit with 0, as if the run had finished.
            sys.exit(143)
        except SystemExit as stop:  # It answers Ctrl-C by exiting, too.
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise stop.__context__ from None
            raise


def build_trainer(
    config: Config,
    folder: Path | None = None,
    title: str | None = None,
    callbacks: Sequence[Callback] = (),
    tracked: WandbLogger | None = None,
) -> Trainer:
    """Build a config's trainer, adding to its callbacks. Call it within ``isolated``.

    Args:
        folder: Where the config's own loggers and callbacks write by default.
        title: That of its progress bar. Without one there is no bar, unless the config lists it.
        tracked: Replaces the config's WandbLogger.
    """
    if not torch.cuda.is_available():  # Else Lightning has every optimiser step look for a driver.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"
    options = build(config, "trainer").as_dict()
    own, plugins = _as_list(options["callbacks"]), _as_list(options["plugins"])
    has_bar = any(isinstance(callback, ProgressBar) for callback in own)
    if not has_bar and title is None:
        options["enable_progress_bar"] = False
    elif not has_bar and options["enable_progress_bar"] is not False:
        own.append(Progress(title or ""))
    if not callbacks:  # It only scores.
        options["enable_checkpointing"] = any(isinstance(each, Checkpoint) for each in own)
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(AtomicCheckpointIO())
    options |= {"callbacks": [*own, *callbacks], "plugins": plugins}
    options["default_root_dir"] = options["default_root_dir"] or folder
    if tracked is not None:
        others = (each for each in _as_list(options["logger"]) if isinstance(each, Logger))
        options["logger"] = [tracked, *(o for o in others if not isinstance(o, WandbLogger))]
    with checked_by_library("trainer"):
        return Trainer(**options)


def heed_sigterm(trainer: Trainer) -> None:
    """Lightning catches the signal during every call, but acts on it only while it trains."""
    if trainer.received_sigterm:
        raise SIGTERMException


def require_batches(trainer: Trainer, splits: Sequence[str]) -> None:
    limits = [f"limit_{split}_batches" for split in splits]
    if limits and not any(getattr(trainer, limit) for limit in limits):
        raise InputError(f"nothing would be scored; set --trainer.{limits[-1]} above 0")


def score(
    trainer: Trainer, model: Classifier, data: KFoldDataModule, splits: Sequence[str]
) -> dict[str, Scores]:
    """Return the model's scores on "val" or "test", unless the trainer's limits skip one."""
    require_batches(trainer, splits)
    scores: dict[str, Scores] = {}
    for split in splits:
        # Finite shots give the same scores whenever a checkpoint is scored.
        seed_torch(0, trainer.strategy.root_device)
        model.scores = None
        if not score_leanly(trainer, split):
            evaluate = trainer.validate if split == "val" else trainer.test
            evaluate(model, datamodule=data, verbose=False)
        heed_sigterm(trainer)
        if model.scores is not None:
            scores[split] = model.scores
    return scores


def _no_callbacks(group: str) -> list[Callback]:
    return []


@cache
def _has_installed_callbacks() -> bool:
    return bool(entry_points(group="lightning.pytorch.callbacks_factory"))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] * (value is not None)
