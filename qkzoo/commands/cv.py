"""Cross-validate one model."""

from collections.abc import Sequence

from qkzoo.commands.options import read_training
from qkzoo.config import ConfigParser
from qkzoo.experiments.console import print_results
from qkzoo.experiments.crossval import cross_validate


def run(args: Sequence[str]) -> None:
    config, _, folder, job = read_training(ConfigParser.create("cv", __doc__), args)
    print_results(cross_validate(config, folder, job), folder)
