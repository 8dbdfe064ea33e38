"""Runs a sweep's trials on this machine, and ranks them."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import count as count_from
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from qkzoo.analysis.figures import render
from qkzoo.analysis.sweep_plot import plot_sweep
from qkzoo.config import Config
from qkzoo.errors import one_line
from qkzoo.experiments.crossval import cross_validate
from qkzoo.experiments.search import Sweep, Trial
from qkzoo.experiments.tracking import summary_keys, tracked
from qkzoo.experiments.training import Job
from qkzoo.files import write_bytes, write_csv, write_json

Configure = Callable[[dict[str, Any]], Config]  # from a trial's parameters to its whole config


def run_trials(
    sweep: Sweep, configure: Configure, folder: Path, job: Job, count: int | None
) -> list[Trial]:
    """Cross-validate up to ``count`` trials in all, going on from those in ``trials.json``."""
    record = folder / "trials.json"
    saved = job.resume and record.exists()
    trials = [Trial(**trial) for trial in json.loads(record.read_bytes())] if saved else []

    def save() -> None:
        rank_zero_only(write_json)(record, [asdict(trial) for trial in trials])

    for number in count_from() if count is None else range(count):
        if number == len(trials):
            if (trial := sweep.suggest(trials)) is None:
                break
            trials.append(trial)
            save()
        if trials[number].value is None and trials[number].error is None:
            trials[number] = _run(trials[number], sweep, configure, folder / f"trial-{number}", job)
            save()
    return trials


def _run(trial: Trial, sweep: Sweep, configure: Configure, folder: Path, job: Job) -> Trial:
    try:
        config = configure(trial.parameters)
        with tracked(config, folder, job.wandb) as tracker:
            results = cross_validate(config, folder, replace(job, tracker=tracker))
        if (value := dict(summary_keys(results)).get(sweep.metric)) is None:
            raise ValueError(f"the run has no value for {sweep.metric}")
    except Exception as error:  # Whatever is wrong with one trial, the others are still wanted.
        reason = one_line(error)
        print(f"{folder.name} failed: {reason}", file=sys.stderr)
        return replace(trial, error=reason)
    return replace(trial, value=value)


def ranking(sweep: Sweep, trials: list[Trial]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and rows of a table of trials: the best first, the failed last."""
    names = list(sweep.content["parameters"])
    sign = -1 if sweep.maximize else 1
    ranked = sorted(enumerate(trials), key=lambda t: (t[1].value is None, sign * (t[1].value or 0)))
    rows = [
        [f"trial-{number}", trial.value, *(trial.parameters[name] for name in names), trial.error]
        for number, trial in ranked
    ]
    return ["trial", sweep.metric, *names, "error"], rows


@rank_zero_only
def write_summary(sweep: Sweep, trials: list[Trial], folder: Path) -> None:
    """Write ``trials.csv``, ``sweep.png`` and the best trial's config as ``best.yaml``."""
    header, rows = ranking(sweep, trials)
    write_csv(folder / "trials.csv", header, rows)
    scored = [(trial.parameters, trial.value) for trial in trials if trial.value is not None]
    write_bytes(folder / "sweep.png", render(plot_sweep(scored, sweep.metric), "png")["png"])
    write_bytes(folder / "best.yaml", (folder / rows[0][0] / "config.yaml").read_bytes())
