"""Trains one model on one split, into one run folder."""

import json
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name

from jsonargparse import Namespace
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.utilities import rank_zero_only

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
    write_importances,
    write_results,
)
from qkzoo.experiments.scoring import begin_stage
from qkzoo.experiments.tracking import Tracker
from qkzoo.experiments.trainers import (
    build_trainer,
    heed_sigterm,
    plain_lightning,
    require_batches,
    score,
)
from qkzoo.files import remove_scraps, write_csv, write_json
from qkzoo.zoo import Classifier
from qkzoo.zoo.loading import build_model, load_weights, restore

_AFTER_LOADING = ("fold", "repeats", "batch_size", "min_batches", "augment")  # change no sample


@dataclass(frozen=True)
class Job:
    """What the fits of one command share."""

    resume: bool = False
    init_from: Path | None = None  # a run whose finished stages are reused
    wandb: str | None = None  # the project
    tracker: Tracker | None = None
    _loaded: dict[str, Samples] = field(default_factory=dict)

    def load(self, config: Config, data: KFoldDataModule) -> KFoldDataModule:
        """Give ``data`` its samples, which all folds read only once, and its fold's seed."""
        options = config["data"].get("init_args", {}) | dict.fromkeys(_AFTER_LOADING)
        key = json.dumps([config["data"]["class_path"], options], sort_keys=True)
        if key not in self._loaded:
            self._loaded[key] = data.samples
            rank_zero_only(print)(data.summary(), file=sys.stderr)
        data.samples = self._loaded[key]
        data.seed = derive_seed(
            config["seed_everything"], 0 if data.fold is None else data.fold + 1
        )
        data.split.require("train", "val", "test")
        return data


@plain_lightning()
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
        rank_zero_only(remove_scraps)(folder)
        built = instantiate(config)
        data = job.load(config, built.data)
        kind = resolve_name(config["model"]["class_path"])
        if issubclass(kind, Baseline):
            scores = fit_baseline(kind(**config["model"]["init_args"]), data, folder)
        else:
            model = _untrained(config, built, data)
            if previous is not None:
                begin_stage(built, restore(read_checkpoint(previous, None)), model, data, folder)
            recorder = Recorder(folder, config["monitor"], config["patience"])
            logger = job.tracker.logger(folder) if job.tracker else None
            trainer = build_trainer(built.trainer, folder, [EpochSeed(data.seed), recorder], logger)
            require_batches(trainer, ("val", "test"))
            last = folder / "last.ckpt"
            _train(trainer, model, data, last if job.resume and last.exists() else ckpt_path)
            load_weights(model, read_checkpoint(folder / "best.ckpt", None).state_dict)
            # The best epoch's scores are no further point of its curves.
            trainer.loggers = [each for each in trainer.loggers if each is not logger]
            scores = score(trainer, model, data, ("val", "test"))
            if (importances := model.importances(data)) is not None:
                write_importances(folder, importances.tolist(), data.samples.feature_names)
        if files := data.samples.files:
            rows = sorted([*data.split.val, *data.split.test])
            rank_zero_only(write_csv)(
                folder / "files.csv", ["index", "file"], ((k, files[k]) for k in rows)
            )
        rank_zero_only(write_json)(folder / "run.json", _record(data))
        return write_results(folder, scores, data.samples.class_names)


def _train(
    trainer: Trainer, model: Classifier, data: KFoldDataModule, start: str | Path | None
) -> None:
    if start is not None:
        checkpoint = read_checkpoint(start, None)
        if checkpoint.resumable and checkpoint.provenance.data_fingerprint != data.fingerprint():
            raise ValueError(
                f"{start} was trained on other data or another split, and cannot be resumed; "
                "start a new run, from its best.ckpt if you want its weights"
            )
        load_weights(model, checkpoint.state_dict)
        start = start if checkpoint.resumable else None
    trainer.fit(model, datamodule=data, ckpt_path=start, weights_only=True)
    heed_sigterm(trainer)


def _record(data: KFoldDataModule) -> dict[str, object]:
    """What a comparison needs to know of a run's data, to pair it with another's."""
    groups = data.samples.groups
    return {
        "data_fingerprint": data.fingerprint(),
        "class_names": list(data.samples.class_names),
        "train_samples": len(data.split.train),
        "test_split": data.test_design,
        "test_groups": None if groups is None else groups[data.split.test].tolist(),
    }


def _untrained(config: Config, built: Namespace, data: KFoldDataModule) -> Classifier:
    seed_everything(data.seed, verbose=False)
    model = build_model(config["model"], data.input_shape, data.num_classes)
    model.provenance = replace(model.provenance, config=config)
    model.loss = built.loss
    return model
