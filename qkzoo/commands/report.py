"""Build the report of finished runs: fits, cross-validations, their single folds, comparisons."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from qkzoo.analysis.comparison import compare
from qkzoo.analysis.report import write_report
from qkzoo.analysis.study import METRICS
from qkzoo.commands import add_trust
from qkzoo.experiments.reporting import gather
from qkzoo.experiments.summary import print_study


def run(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("qkzoo report", description=__doc__, allow_abbrev=False)
    parser.add_argument("runs", nargs="*", metavar="RUN", help="A run folder.")
    parser.add_argument("--out", help="The folder to write; by default the run's, if there is one.")
    parser.add_argument("--metric", help=f"The primary metric: {', '.join(METRICS)}.")
    add_trust(parser)
    options = parser.parse_intermixed_args(args)
    folders = [Path(run).expanduser() for run in options.runs]
    if not folders:
        raise ValueError("which runs? Give their folders: qkzoo report RUN [RUN ...] --out FOLDER")
    if options.out is None and len(folders) > 1:
        raise ValueError("a report on several runs needs a folder of its own; give --out")
    study = gather(folders, options.metric, options.trust)
    families = compare(study)
    page = write_report(study, families, Path(options.out or folders[0]).expanduser())
    print_study(study, families)
    print(f"The report is {page}")
