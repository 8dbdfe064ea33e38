"""Run a W&B sweep file on this machine, with no account."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from qkzoo.config import Config, ConfigParser
from qkzoo.configs import find_sweep
from qkzoo.experiments.folders import choose_folder, claimed, is_first_rank
from qkzoo.experiments.search import Sweep
from qkzoo.experiments.sweep import ranking, run_trials, write_summary
from qkzoo.experiments.training import Job


def run(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "qkzoo sweep",
        description=__doc__,
        epilog="Any option of a config, such as --data.folds 3, goes to every trial.",
        allow_abbrev=False,
    )
    parser.add_argument("sweep", help="A sweep file, or the name of a shipped one.")
    parser.add_argument("--count", type=int, help="Stop when there are this many trials.")
    parser.add_argument("--out", help="The folder; by default a new one under runs/.")
    parser.add_argument("--resume", action="store_true", help="Continue the sweep in --out.")
    parser.add_argument("--wandb", metavar="PROJECT", help="Also log each trial to W&B.")
    options, overrides = parser.parse_known_args(args)
    if options.count is not None and options.count < 1:
        raise ValueError(f"--count must be at least 1, not {options.count}")
    sweep = Sweep.read(find_sweep(options.sweep))
    cv = ConfigParser.create("sweep")

    def configure(parameters: dict[str, Any]) -> Config:
        return cv.read([*sweep.arguments(), *overrides, "--config", json.dumps(parameters)])[0]

    base = configure({})
    if isinstance(base["seed_everything"], bool):
        raise ValueError("trials must share one seed; give --seed_everything a number")
    folder = choose_folder(options.out, base, options.resume)
    with claimed(folder, {"sweep": sweep.content, **base}, options.resume):
        job = Job(options.resume, wandb=options.wandb)
        trials = run_trials(sweep, configure, folder, job, options.count or sweep.count)
        if all(trial.value is None for trial in trials):
            raise ValueError(f"every trial failed; the first because {trials[0].error}")
    write_summary(sweep, trials, folder)
    if is_first_rank():
        header, rows = ranking(sweep, trials)
        table = Table(*header[:-1], box=box.SIMPLE_HEAD)
        for name, value, *settings, _ in rows:
            cells = (f"{each:.4g}" if isinstance(each, float) else str(each) for each in settings)
            table.add_row(name, "failed" if value is None else f"{value:.4f}", *cells)
        Console(markup=False, highlight=False, emoji=False).print(table)
        print(f"The best config is {Path(folder, 'best.yaml')}, beside trials.csv and sweep.png")
