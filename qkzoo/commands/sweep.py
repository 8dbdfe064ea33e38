"""Run a W&B sweep file on this machine, with no account."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from qkzoo.commands.options import add_training_options, on_cluster, read_settings
from qkzoo.commands.parser import CommandParser
from qkzoo.configs import find_sweep
from qkzoo.errors import InputError
from qkzoo.experiments.search import SweepFile
from qkzoo.experiments.sweep import ranking, run_trials, write_summary
from qkzoo.runs.claims import claimed, is_first_rank


def run(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "qkzoo sweep",
        description=__doc__,
        epilog="Any option of a config, such as --data.folds 3, goes to every trial.",
        allow_abbrev=False,
    )
    parser.add_argument("sweep", help="A sweep file, or the name of a shipped one.")
    parser.add_argument("--count", type=int, help="Stop when there are this many trials.")
    add_training_options(parser)
    options, overrides = parser.parse_known_args(args)
    if options.count is not None and options.count < 1:
        raise InputError(f"--count must be at least 1, not {options.count}")
    sweep = SweepFile.read(find_sweep(options.sweep))
    recipe = CommandParser.create("sweep").read([*sweep.arguments(), *overrides])[0]
    if isinstance(recipe.config["seed_everything"], bool):
        raise InputError("trials must share one seed; give --seed_everything a number")
    settings = read_settings(options, recipe.config["model"]["class_path"])
    folder, count = settings.folder, options.count or sweep.count
    assert folder is not None
    with (
        claimed(folder, {"sweep": sweep.content, **recipe.config}, options.resume),
        on_cluster(settings, options.cluster) as connected,
    ):
        trials = run_trials(sweep, recipe, folder, connected, count)
        if all(trial.value is None for trial in trials):
            raise InputError(f"every trial failed; the first because {trials[0].error}")
    if is_first_rank():
        write_summary(sweep, trials, folder)
        header, rows = ranking(sweep, trials)
        table = Table(*header[:-1], box=box.SIMPLE_HEAD)
        for name, value, *values, _ in rows:
            cells = (f"{each:.4g}" if isinstance(each, float) else str(each) for each in values)
            table.add_row(name, "failed" if value is None else f"{value:.4f}", *cells)
        Console(markup=False, highlight=False, emoji=False).print(table)
        print(f"The best config is {Path(folder, 'best.yaml')}, beside trials.csv and sweep.png")
    if unlucky := [trial.error for trial in trials if trial.error and trial.outside_cause]:
        raise OSError(
            f"{len(unlucky)} of {len(trials)} trials failed for an outside cause, the first with: "
            f"{unlucky[0]}; mend that, and repeat the command with --resume"
        )
