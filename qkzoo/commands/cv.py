"""Cross-validate one model."""

from collections.abc import Sequence
from dataclasses import replace

from qkzoo.commands.options import read_training
from qkzoo.config import ConfigParser
from qkzoo.experiments.console import print_results
from qkzoo.experiments.crossval import cross_validate
from qkzoo.experiments.tracking import tracked


def run(args: Sequence[str]) -> None:
    config, _, folder, job = read_training(ConfigParser.create("cv", __doc__), args)
    with tracked(config, folder, job.wandb) as tracker:
        results = cross_validate(config, folder, replace(job, tracker=tracker))
    print_results(results, folder)
