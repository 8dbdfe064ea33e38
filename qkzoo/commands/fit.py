"""Train one model, then score its best epoch on validation and test."""

from collections.abc import Sequence
from pathlib import Path

from qkzoo.commands.console import print_fit
from qkzoo.commands.options import add_training_options, read_training
from qkzoo.commands.parser import CommandParser
from qkzoo.commands.report import report_on
from qkzoo.experiments.crossval import fit
from qkzoo.runs.claims import is_first_rank
from qkzoo.runs.final import without_unused_validation
from qkzoo.runs.preparation import TaskMaker
from qkzoo.runs.tracking import tracked


def run(args: Sequence[str]) -> None:
    parser = CommandParser.create("fit", __doc__)
    parser.add_argument("--ckpt_path", help="A checkpoint to go on from.")
    add_training_options(parser, several_fits=False)
    config, options, settings = read_training(parser, args)
    config, folder = without_unused_validation(config), settings.folder
    assert folder is not None
    with tracked(config, folder, settings.wandb) as tracker:
        result = fit(config, settings, tracker, options.ckpt_path and Path(options.ckpt_path))
        if is_first_rank():
            print_fit(result, folder)
            if options.report:
                report_on(folder, TaskMaker(config, settings.datasets))
