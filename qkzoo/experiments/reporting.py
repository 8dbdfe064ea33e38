"""Reports on run folders. Only a model that was never described has to be loaded for it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from qkzoo.analysis.runs import MODEL_FILE
from qkzoo.analysis.study import Study, read_study
from qkzoo.errors import one_line, wants_tracebacks
from qkzoo.files import read_json

if TYPE_CHECKING:
    from qkzoo.experiments.training import Job

REPORT = "Whether to write report.html, the tables and the figures."
Trust = Sequence[str] | None  # modules that a checkpoint may name; None for a run of this process


def gather(
    folders: Sequence[Path],
    metric: str | None = None,
    trust: Trust = (),
    explain: bool = True,
    job: "Job | None" = None,
) -> Study:
    """Read run folders as one study, describing each model that is not described yet."""
    study = read_study(folders, metric)
    for model in study.models:
        describe(model.fits[0].folder, explain and not model.is_control, trust, job)
    return study


def report_on(folder: Path, job: "Job") -> None:
    """Write the report of a run that has just ended. Whatever goes wrong, the run stands."""
    with expendable(f"{folder} has no report; try `qkzoo report {folder}`"):
        from qkzoo.analysis.comparison import compare
        from qkzoo.analysis.report import write_report

        study = gather([folder], trust=None, job=job)
        print(f"The report is {write_report(study, compare(study), folder)}")


def describe(folder: Path, explain: bool, trust: Trust, job: "Job | None" = None) -> None:
    """Note a fit's size in its folder and, with ``explain``, draw its exhibits there."""
    known = read_json(folder / MODEL_FILE)
    if (folder / "best.ckpt").exists() and ("exhibits" if explain else "size") not in known:
        with expendable(f"the report shows less of the model in {folder}"):
            from qkzoo.experiments.description import write_description

            write_description(folder, explain, trust, job)


@contextmanager
def expendable(consequence: str) -> Iterator[None]:
    """Turn an error into a warning, for work that must not cost a finished run its results."""
    try:
        yield
    except Exception as error:
        if wants_tracebacks():
            raise
        print(f"qkzoo: warning: {consequence} ({one_line(error)})", file=sys.stderr)
