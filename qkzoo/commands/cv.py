"""Cross-validate one model."""

from collections.abc import Sequence
from dataclasses import replace

from qkzoo.commands.options import read_training
from qkzoo.config import ConfigParser
from qkzoo.experiments.console import print_results
from qkzoo.experiments.crossval import cross_validate
from qkzoo.experiments.folders import is_first_rank, read_results
from qkzoo.experiments.reporting import REPORT, report_on
from qkzoo.experiments.tracking import tracked


def run(args: Sequence[str]) -> None:
    parser = ConfigParser.create("cv", __doc__)
    parser.add_argument("--report", type=bool, default=True, help=REPORT)
    config, options, folder, job = read_training(parser, args)
    with tracked(config, folder, job.wandb) as tracker:
        results = cross_validate(config, folder, replace(job, tracker=tracker))
        print_results(results, folder)
        if options.report and is_first_rank():
            # Of the jobs that share a folder, the last reports on it, and each other on its fold.
            fold = config["data"]["init_args"]["fold"]
            report_on(folder if read_results(folder) else folder / f"fold-{fold}", job)
