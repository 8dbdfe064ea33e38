"""One model: a single fit, or a fit for each fold."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from qkzoo.analysis.results import Result
from qkzoo.config import Config, with_fold
from qkzoo.errors import InputError
from qkzoo.experiments.training import Contender, Settings, train
from qkzoo.runs.claims import claimed, holds_run, is_first_rank, stored_result
from qkzoo.runs.final import describe_split, is_final
from qkzoo.runs.preparation import TaskMaker
from qkzoo.runs.scheduler import Failure, Order, Scheduler
from qkzoo.runs.tracking import Tracker

_log = logging.getLogger(__name__)


def fit(
    config: Config, settings: Settings, tracker: Tracker | None = None, start: Path | None = None
) -> Result:
    """Train on the config's own split, in this process. ``start`` is a checkpoint to go on from."""
    if start is not None and config["stages"]:
        raise InputError("a recipe with stages takes --resume or --init_from, not --ckpt_path")
    if (folder := settings.folder) and is_first_rank():
        holds_run(folder, config, settings.resume)
    maker = TaskMaker(config, settings.datasets)
    task = maker.task(config["data"]["init_args"]["fold"], settings.init_from)
    stored = folder and stored_result(folder, config, task.last_stage.data)
    if stored and task.is_done_in(stored):
        return stored
    if is_final(config):
        _log.info(describe_split(task.last_stage.data))
    task = replace(task, start=start, shows_progress=settings.fit_progress, keeps_estimator=True)
    ((_, outcome),) = Scheduler(tracker=tracker).run([Order(task, folder)])
    if isinstance(outcome, Failure):
        outcome.throw()
    return outcome


def cross_validate(
    config: Config, settings: Settings, tracker: Tracker | None = None
) -> list[Result]:
    """Fit every fold; or only the config's own, as one of several jobs that share the folder.

    Returns:
        The results of the folds that are finished, whoever trained them.
    """
    contender = Contender("", "", TaskMaker(config, settings.datasets))
    folder, fold = settings.folder, contender.job_fold
    if folder and fold is not None and is_first_rank():
        holds_run(folder / f"fold-{fold}", config, settings.resume)
    resume = settings.resume or fold is not None
    with (
        claimed(folder, with_fold(config, None), resume, fold is None) if folder else nullcontext()
    ):
        contender.inspect()
        train([contender], settings, tracker)
        if contender.failure:
            contender.failure.throw()
    return contender.fits
