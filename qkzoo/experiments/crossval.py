"""Cross-validation: one fit for each fold, and their mean and spread."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only

from qkzoo.config import Config, instantiate
from qkzoo.experiments.folders import Results, claimed, read_results
from qkzoo.experiments.score_table import join_tables
from qkzoo.experiments.stages import run
from qkzoo.experiments.training import Job
from qkzoo.files import write_json


def with_fold(config: Config, fold: int | None) -> Config:
    config = deepcopy(config)
    config["data"]["init_args"]["fold"] = fold
    return config


def cross_validate(config: Config, folder: Path, job: Job) -> Results:
    """Fit every fold; or only the config's own, as one of several jobs that share the folder.

    The results cover the folds that are finished, and are written once all are.
    """
    shared = config["data"]["init_args"]["fold"] is not None
    with claimed(folder, with_fold(config, None), job.resume or shared):
        instantiate(config)  # Refuses bad fold counts.
        done = {k: run_fold(config, folder, job, k) for k in wanted_folds(config)}
    return collect(config, folder, done)


def wanted_folds(config: Config) -> list[int]:
    data = config["data"]["init_args"]
    return list(range(data["folds"] * data["repeats"])) if data["fold"] is None else [data["fold"]]


def run_fold(config: Config, folder: Path, job: Job, fold: int) -> Results:
    """Fit one fold, within the folder of its cross-validation."""
    job = replace(job, init_from=job.init_from and job.init_from / f"fold-{fold}")
    return run(with_fold(config, fold), folder / f"fold-{fold}", job)


def collect(config: Config, folder: Path, done: Mapping[int, Results]) -> Results:
    """Summarise the folds that this process has done, and those that others have finished."""
    folds = wanted_folds(with_fold(config, None))
    finished = [r for k in folds if (r := done.get(k) or read_results(folder / f"fold-{k}"))]
    results = summarize(finished)
    if len(finished) == len(folds):
        join_tables(folder)
        rank_zero_only(write_json)(folder / "metrics.json", results)
    return results


def summarize(folds: Sequence[Results]) -> Results:
    """Add each metric's mean and sample standard deviation, over the folds that define it."""

    def across(statistic: Callable[[list[float]], float], least: int) -> Results:
        summary: Results = {}
        for split, metrics in folds[0].items():
            summary[split] = {}
            for name in (name for name, v in metrics.items() if isinstance(v, float | None)):
                values = [v for fold in folds if (v := fold[split][name]) is not None]
                summary[split][name] = statistic(values) if len(values) >= least else None
        return summary

    return {
        "folds": list(folds),
        "mean": across(statistics.fmean, 1),
        "std": across(statistics.stdev, 2),
    }
