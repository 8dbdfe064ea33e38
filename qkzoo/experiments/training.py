"""Trains one model on one split, into one run folder."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name

from jsonargparse import Namespace
from lightning.pytorch import seed_everything

from qkzoo.baselines import Baseline
from qkzoo.callbacks import EpochSeed, Recorder
from qkzoo.callbacks.seeding import derive_seed
from qkzoo.checkpoint import read_checkpoint
from qkzoo.config import Config, instantiate
from qkzoo.datamodules import KFoldDataModule, Samples
from qkzoo.experiments.baselines import fit_baseline
from qkzoo.experiments.folders import (
    Results,
    claimed,
    read_results,
    write_results,
)
from qkzoo.experiments.trainers import build_trainer, score
from qkzoo.zoo import Classifier
from qkzoo.zoo.loading import build_model, load_weights, restore
from qkzoo.zoo.steps import Step


@dataclass(frozen=True)
class Job:
    """What the fits of one command share."""

    resume: bool = False
    init_from: Path | None = None  # a run whose finished stages are reused
    _loaded: dict[str, Samples] = field(default_factory=dict)

    def load(self, config: Config, data: KFoldDataModule) -> KFoldDataModule:
        """Give ``data`` its samples, which all folds read only once, and its fold's seed."""
        options = {**config["data"].get("init_args", {}), "fold": None}
        key = json.dumps([config["data"]["class_path"], options], sort_keys=True)
        if key not in self._loaded:
            self._loaded[key] = data.samples
        data.samples = self._loaded[key]
        data.seed = derive_seed(
            config["seed_everything"], 0 if data.fold is None else data.fold + 1
        )
        data.split.require("train", "val", "test")
        return data


def fit(
    config: Config,
    folder: Path,
    job: Job,
    ckpt_path: str | None = None,
    previous: Path | None = None,
) -> Results:
    """Train, then score the best epoch on validation and test.

    Args:
        config: The run's config.
        folder: The run folder.
        job: Whether to resume.
        ckpt_path: A checkpoint to go on from: a ``last.ckpt`` with its optimiser and epoch,
            or a ``best.ckpt``'s weights.
        previous: The best checkpoint of the stage before, which goes through the config's step.
    """
    with claimed(folder, config, job.resume):
        if job.resume and (results := read_results(folder)) is not None:
            return results
        built = instantiate(config)
        data = job.load(config, built.data)
        kind = resolve_name(config["model"]["class_path"])
        if issubclass(kind, Baseline):
            scores = fit_baseline(kind(**config["model"]["init_args"]), data, folder)
            return write_results(folder, scores, data.samples.class_names)
        model = _untrained(config, built, data)
        if previous is not None:
            (built.step or Step()).apply(restore(read_checkpoint(previous, None)), model, data)
        if job.resume and (folder / "last.ckpt").exists():
            ckpt_path = str(folder / "last.ckpt")
        if ckpt_path is not None:
            start = read_checkpoint(ckpt_path, None)
            load_weights(model, start.state_dict)
            ckpt_path = ckpt_path if start.resumable else None
        recorder = Recorder(folder, config["monitor"], config["patience"])
        trainer = build_trainer(built.trainer, folder, [EpochSeed(data.seed), recorder])
        trainer.fit(model, datamodule=data, ckpt_path=ckpt_path, weights_only=True)
        load_weights(model, read_checkpoint(folder / "best.ckpt", None).state_dict)
        scores = score(trainer, model, data, ("val", "test"))
        return write_results(folder, scores, model.class_names)


def _untrained(config: Config, built: Namespace, data: KFoldDataModule) -> Classifier:
    seed_everything(data.seed, verbose=False)
    model = build_model(config["model"], data.input_shape, data.num_classes)
    model.provenance = replace(model.provenance, config=config)
    model.loss = built.loss
    return model
