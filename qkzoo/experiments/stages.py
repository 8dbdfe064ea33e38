"""Runs a recipe: one fit, or its stages one after another."""

import shutil
from collections.abc import Callable
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only

from qkzoo.config import Config, instantiate, stage_configs
from qkzoo.experiments.folders import (
    Results,
    claimed,
    difference,
    read_config,
    read_results,
)
from qkzoo.experiments.score_table import RESCORED, write_table
from qkzoo.experiments.scoring import rescore, rescored_models
from qkzoo.experiments.training import Job, fit
from qkzoo.files import atomic


def run(config: Config, folder: Path, job: Job, ckpt_path: str | None = None) -> Results:
    """Fit a config. With stages, each gets a subfolder, and the last one's files are the run's."""
    # What the result is rescored under is no part of a stage, so other recipes can reuse it.
    if not (stages := stage_configs({**config, "rescore": None})):
        if job.init_from is not None:
            raise ValueError("--init_from reuses stages, and this recipe has none; leave it out")
        finish = _rescoring(config, config, job)
        results = fit(config, folder, job, ckpt_path)
        if config["rescore"]:
            finish(folder / "best.ckpt", folder)
            write_table(folder, [])
        return results
    if ckpt_path is not None:
        raise ValueError("a recipe with stages takes --resume or --init_from, not --ckpt_path")
    with claimed(folder, config, job.resume):
        finish = _rescoring(config, list(stages.values())[-1], job)
        reused = _reusable(stages, job.init_from) if job.init_from else {}
        previous = None
        for name, stage in stages.items():
            if job.init_from and name in reused:
                results, source = reused[name], job.init_from / name
                _copy_run(source, folder / name)
            else:
                results, source = fit(stage, folder / name, job, None, previous), folder / name
            previous = source / "best.ckpt"
        finish(source / "best.ckpt", folder)
        write_table(folder, list(stages))
        _copy_run(source, folder, skip="config.yaml")
        return results


def _rescoring(config: Config, last: Config, job: Job) -> Callable[[Path, Path], None]:
    """Check ``rescore`` before any training, and return what applies it to the last checkpoint."""
    if not config["rescore"]:
        return lambda best, folder: None
    data = job.load(last, instantiate(last).data)
    specs = rescored_models(
        {**last, "rescore": config["rescore"]}, data.input_shape, data.num_classes
    )

    def finish(best: Path, folder: Path) -> None:
        if not (folder / RESCORED).exists():
            rescore(last, specs, data, best, folder)

    return finish


def _reusable(stages: dict[str, Config], other: Path) -> dict[str, Results]:
    """Return the results of the leading stages that another run finished with the same config."""
    reused = {}
    for name, stage in stages.items():
        results = read_results(other / name)
        reason = difference(read_config(other / name), stage) if results else "it is not finished"
        if results and not reason:
            reused[name] = results
        elif reused:
            break
        else:
            raise ValueError(f"--init_from cannot reuse {other / name}: {reason}")
    return reused


@rank_zero_only
def _copy_run(source: Path, target: Path, skip: str = "") -> None:
    files = (file for file in source.glob("[!.]*") if file.is_file() and file.name != skip)
    for file in sorted(files, key=lambda file: file.name == "metrics.json"):
        with atomic(target / file.name) as scratch:
            shutil.copyfile(file, scratch)
