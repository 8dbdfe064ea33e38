"""Train one model, then score its best epoch on validation and test."""

from collections.abc import Sequence
from dataclasses import replace

from qkzoo.commands.options import read_training
from qkzoo.config import ConfigParser
from qkzoo.experiments import stages
from qkzoo.experiments.console import print_results
from qkzoo.experiments.folders import is_first_rank
from qkzoo.experiments.reporting import REPORT, report_on
from qkzoo.experiments.tracking import tracked


def run(args: Sequence[str]) -> None:
    parser = ConfigParser.create("fit", __doc__)
    parser.add_argument("--ckpt_path", help="A checkpoint to go on from.")
    parser.add_argument("--report", type=bool, default=True, help=REPORT)
    config, options, folder, job = read_training(parser, args)
    with tracked(config, folder, job.wandb) as tracker:
        results = stages.run(config, folder, replace(job, tracker=tracker), options.ckpt_path)
        print_results(results, folder)
        if options.report and is_first_rank():
            report_on(folder, job)
