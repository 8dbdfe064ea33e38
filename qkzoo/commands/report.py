"""Build the report of finished runs: fits, cross-validations, their single folds, comparisons."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qkzoo.analysis.comparison import compare
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.study import Description, Model
from qkzoo.commands import add_trust
from qkzoo.commands.console import print_fit, print_study
from qkzoo.errors import InputError, warn_on_failure
from qkzoo.experiments.description import describe_fit
from qkzoo.runs.gathering import read_study

if TYPE_CHECKING:
    from qkzoo.runs.preparation import TaskMaker


def run(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("qkzoo report", description=__doc__, allow_abbrev=False)
    parser.add_argument("runs", nargs="*", metavar="RUN", help="A run folder.")
    parser.add_argument("--out", help="The folder to write; by default the run's, if there is one.")
    parser.add_argument("--metric", help=f"The primary metric: {', '.join(METRICS)}.")
    add_trust(parser)
    options = parser.parse_intermixed_args(args)
    folders = [Path(run).expanduser() for run in options.runs]
    if not folders:
        raise InputError("which runs? Give their folders: qkzoo report RUN [RUN ...] --out FOLDER")
    if options.out is None and len(folders) > 1:
        raise InputError("a report on several runs needs a folder of its own; give --out")

    def describe(folder: Path, model: Model) -> Description:
        return describe_fit(model.fits[0], folder, not model.is_control, trust=options.trust)

    from qkzoo.analysis.report import write_report

    study = read_study(folders, options.metric, describe)
    families = compare(study)
    page = write_report(study, families, Path(options.out or folders[0]).expanduser())
    if study.fits[0].is_final:
        print_fit(study.fits[0], folders[0])
    else:
        print_study(study, families)
    print(f"The report is {page}")


def report_on(folder: Path, maker: "TaskMaker") -> None:
    """Write the report of one model that has just been trained."""

    def describe(home: Path, model: Model) -> Description:
        first = model.fits[0]
        return describe_fit(first, home, True, maker.task(first.data["fold"]).last_stage)

    with warn_on_failure(no_report(folder)):
        from qkzoo.analysis.report import write_report

        print(f"The report is {write_report(read_study([folder], None, describe), [], folder)}")


def no_report(folder: Path) -> str:
    """Whatever goes wrong with its report, a run stands."""
    return f"{folder} has no report; try `qkzoo report {folder}`"
