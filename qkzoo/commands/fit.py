"""Train one model, then score its best epoch on validation and test."""

from collections.abc import Sequence

from qkzoo.commands.options import read_training
from qkzoo.config import ConfigParser
from qkzoo.experiments import stages
from qkzoo.experiments.console import print_results


def run(args: Sequence[str]) -> None:
    parser = ConfigParser.create("fit", __doc__)
    parser.add_argument("--ckpt_path", help="A checkpoint to go on from.")
    config, options, folder, job = read_training(parser, args)
    print_results(stages.run(config, folder, job, options.ckpt_path), folder)
