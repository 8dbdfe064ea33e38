"""Runs a sweep's trials on this machine, and ranks them."""

import json
import logging
from dataclasses import asdict, replace
from itertools import count as count_from
from pathlib import Path
from typing import Any

from qkzoo.analysis.figures import render
from qkzoo.analysis.results import summarize
from qkzoo.analysis.sweep_plot import plot_sweep
from qkzoo.config import Recipe
from qkzoo.errors import InputError, is_out_of_memory, one_line
from qkzoo.experiments.crossval import cross_validate
from qkzoo.experiments.search import SweepFile, Trial
from qkzoo.experiments.training import Settings
from qkzoo.files import write_bytes, write_csv, write_json
from qkzoo.runs import store
from qkzoo.runs.claims import is_first_rank, stored_result
from qkzoo.runs.preparation import TaskMaker
from qkzoo.runs.tracking import summary_keys, tracked

_log = logging.getLogger(__name__)


def run_trials(
    sweep: SweepFile, recipe: Recipe, folder: Path, settings: Settings, count: int | None
) -> list[Trial]:
    """Cross-validate up to ``count`` trials in all, going on from those in ``trials.json``."""
    record = folder / "trials.json"
    saved = settings.resume and record.exists()
    trials = [Trial(**trial) for trial in json.loads(record.read_bytes())] if saved else []
    for number, trial in enumerate(trials):
        if trial.value is not None:
            _require_same_data(trial, recipe, folder / f"trial-{number}", settings)

    def save() -> None:
        if is_first_rank():
            write_json(record, [asdict(trial) for trial in trials])

    for number in count_from() if count is None else range(count):
        if number == len(trials):
            if (suggested := sweep.suggest(trials)) is None:
                break
            trials.append(suggested)
            save()
        if trials[number].value is None and trials[number].outside_cause:
            own = replace(settings, folder=folder / f"trial-{number}")
            trials[number] = _run(trials[number].parameters, sweep, recipe, own, f"trial-{number}")
            save()
    return trials


def _require_same_data(trial: Trial, recipe: Recipe, folder: Path, settings: Settings) -> None:
    """Trials on data that has changed since could not be ranked beside new ones."""
    if store.is_finished(folder / "fold-0"):
        config = recipe.changed(trial.parameters).completed().config
        task = TaskMaker(config, settings.datasets).task(0)
        stored_result(folder / "fold-0", task.config, task.last_stage.data)


def _run(
    parameters: dict[str, Any], sweep: SweepFile, recipe: Recipe, settings: Settings, name: str
) -> Trial:
    try:
        config = recipe.changed(parameters).completed().config
        with tracked(config, settings.folder, settings.wandb, name) as tracker:
            fits = cross_validate(config, settings, tracker)
        figures = dict(summary_keys(summarize([fit.metrics for fit in fits])))
        if (value := figures.get(sweep.metric)) is None:
            raise InputError(f"the run has no value for {sweep.metric}")
    except Exception as error:  # Whatever is wrong with one trial, the others are still wanted.
        _log.info(f"{name} failed: {one_line(error)}")
        outside = isinstance(error, OSError) or is_out_of_memory(error)
        return Trial(parameters, error=one_line(error), outside_cause=outside)
    return Trial(parameters, value)


def ranking(sweep: SweepFile, trials: list[Trial]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and rows of a table of trials: the best first, the failed last."""
    names = list(sweep.content["parameters"])
    sign = -1 if sweep.maximize else 1
    ranked = sorted(enumerate(trials), key=lambda t: (t[1].value is None, sign * (t[1].value or 0)))
    rows = [
        [f"trial-{number}", trial.value, *(trial.parameters[name] for name in names), trial.error]
        for number, trial in ranked
    ]
    return ["trial", sweep.metric, *names, "error"], rows


def write_summary(sweep: SweepFile, trials: list[Trial], folder: Path) -> None:
    """Write ``trials.csv``, ``sweep.png`` and the best trial's config as ``best.yaml``."""
    header, rows = ranking(sweep, trials)
    write_csv(folder / "trials.csv", header, rows)
    scored = [(trial.parameters, trial.value) for trial in trials if trial.value is not None]
    write_bytes(folder / "sweep.png", render(plot_sweep(scored, sweep.metric), "png")["png"])
    write_bytes(folder / "best.yaml", (folder / rows[0][0] / "config.yaml").read_bytes())
