"""Scores beside a fit's own: a stage's before training, and the result's under other options."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path
from pkgutil import resolve_name

from jsonargparse import Namespace
from lightning.pytorch.utilities import rank_zero_only

from qkzoo.analysis.metrics import compute_metrics
from qkzoo.checkpoint import read_checkpoint
from qkzoo.config import Config, instantiate, stage_configs
from qkzoo.datamodules import KFoldDataModule
from qkzoo.experiments.folders import Results
from qkzoo.experiments.score_table import RESCORED, START
from qkzoo.experiments.trainers import build_trainer, plain_lightning, score
from qkzoo.files import write_csv, write_json
from qkzoo.layers.warm_start import EdgeReport
from qkzoo.zoo import Classifier
from qkzoo.zoo.kan_steps import Conversion
from qkzoo.zoo.loading import build_model, restore
from qkzoo.zoo.steps import Step


def begin_stage(
    built: Namespace, previous: Classifier, model: Classifier, data: KFoldDataModule, folder: Path
) -> None:
    """Apply a stage's step. A conversion is scored as it stands, and its edges are listed."""
    if not isinstance(step := built.step or Step(), Conversion):
        step.apply(previous, model, data)
        return
    edges = step.convert(previous, model, data)
    model.prepare(data)
    start = {"scores": _results(built, model, data, folder), "edges": list(map(asdict, edges))}
    model.cpu().train()
    rank_zero_only(write_json)(folder / START, start)
    if edges:
        header = [field.name for field in fields(EdgeReport)]
        rank_zero_only(write_csv)(folder / "edges.csv", header, map(astuple, edges))


def rescored_models(config: Config, input_shape: Sequence[int], classes: int) -> dict[str, Config]:
    """Return the ``model`` section under each ``rescore`` name, once it is known to build."""
    if not issubclass(resolve_name(config["model"]["class_path"]), Classifier):
        raise ValueError("a baseline has no checkpoint to rescore; set --rescore null")
    specs = {}
    for name, options in config["rescore"].items():
        overlay = {"name": "rescore", **{f"model.{key}": value for key, value in options.items()}}
        try:
            specs[name] = stage_configs({**config, "stages": [overlay]})["rescore"]["model"]
            build_model(specs[name], input_shape, classes)
        except ValueError as error:
            raise ValueError(
                f"rescore.{name}: {error}; correct it, or set --rescore null"
            ) from error
    return specs


@plain_lightning()
def rescore(
    config: Config, specs: dict[str, Config], data: KFoldDataModule, best: Path, folder: Path
) -> None:
    """Score a checkpoint as each of some ``model`` sections."""
    built, checkpoint = instantiate(config), read_checkpoint(best, None)
    results = {
        n: _results(built, restore(checkpoint, spec), data, folder) for n, spec in specs.items()
    }
    rank_zero_only(write_json)(folder / RESCORED, results)


def _results(built: Namespace, model: Classifier, data: KFoldDataModule, folder: Path) -> Results:
    """Score on the run's devices, but unseen by its callbacks and loggers."""
    section = built.trainer.clone()
    section.callbacks, section.logger, section.profiler = None, False, None
    section.enable_checkpointing = section.enable_progress_bar = False
    scores = score(build_trainer(section, folder), model, data, ("val", "test"))
    model.metrics = None
    return {split: asdict(compute_metrics(s, model.class_names)) for split, s in scores.items()}
