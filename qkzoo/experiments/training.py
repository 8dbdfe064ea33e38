"""Trains the folds of some models: ``cv`` and ``compare`` are both this list of tasks."""

import sys
from collections.abc import Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from qkzoo.analysis.report_files import remove_report
from qkzoo.analysis.results import Result, summarize
from qkzoo.config import Config
from qkzoo.files import write_json
from qkzoo.runs import store
from qkzoo.runs.claims import is_first_rank, stored_result
from qkzoo.runs.formula_files import join_formulas
from qkzoo.runs.isolation import isolated
from qkzoo.runs.learners import Learner, is_network, learner_for
from qkzoo.runs.preparation import Datasets, TaskMaker
from qkzoo.runs.scheduler import Failure, Order, Scheduler, is_on_cpu, is_one_process
from qkzoo.runs.score_table import join_tables
from qkzoo.runs.task import Stage, Task
from qkzoo.runs.tracking import Tracker

SMALL = 1_000_000  # parameters; a fit of up to this many gains little from a second thread


@dataclass(frozen=True)
class Settings:
    """How one command or call runs its fits. None of this changes a score.

    Args:
        folder: The run folder, if results are to be stored.
        init_from: A run whose finished stages are reused.
        wandb: The W&B project.
        executor: Where to send the fits. By default they run on this machine.
        workers: The most local processes to share small models' fits among.
        progress: Whether to draw a bar of the finished fits.
        fit_progress: Whether a large or a lone fit draws a bar of its own too.
    """

    datasets: Datasets = field(default_factory=Datasets)
    folder: Path | None = None
    resume: bool = False
    init_from: Path | None = None
    wandb: str | None = None
    executor: Any = None
    workers: int = 1
    progress: bool = True
    fit_progress: bool = False


@dataclass(eq=False)
class Contender:
    """One model to cross-validate, and then its results.

    Args:
        folder: Its folder's name within the run folder, or "" for the run folder itself.
        controls: Each one's role, and its name.
        columns_from: The model whose columns, as pruned in each fold, this control reads.
    """

    name: str
    folder: str
    maker: TaskMaker
    is_control: bool = False
    controls: dict[str, str] = field(default_factory=dict)
    columns_from: "Contender | None" = None
    small: bool = True
    results: dict[int, Result] = field(default_factory=dict)  # by fold
    failure: Failure | None = None

    @property
    def config(self) -> Config:
        return self.maker.config

    @property
    def all_folds(self) -> range:
        data = self.config["data"]["init_args"]
        return range(data["folds"] * data["repeats"])

    @property
    def job_fold(self) -> int | None:
        """The only fold to train, if this is one of several jobs that share a folder."""
        fold: int | None = self.config["data"]["init_args"]["fold"]
        return fold

    @property
    def fits(self) -> list[Result]:
        return [self.results[fold] for fold in sorted(self.results)]

    @property
    def is_finished(self) -> bool:
        return len(self.results) == len(self.all_folds)

    def home(self, settings: Settings) -> Path | None:
        return settings.folder and settings.folder / self.folder

    def inspect(self) -> Learner:
        """Build the model once, untrained, so that a mistake shows before any fit begins."""
        stage = self.maker.task(0).last_stage
        with isolated(threads=1):
            learner = learner_for(stage.config, stage.data)
        self.small = learner.parameters() <= SMALL
        return learner


def train(
    contenders: Sequence[Contender], settings: Settings, tracker: Tracker | None = None
) -> None:
    """Give each contender its results, stored or fresh, or else its failure."""
    scheduler = Scheduler(settings.executor, settings.workers, tracker)
    total = sum(len(_wanted_folds(each)) for each in contenders if not each.failure)
    leaders = [each for each in contenders if each.columns_from is None]
    followers = [each for each in contenders if each not in leaders]
    with _Bar(total, len(contenders), settings.progress) as bar:
        for wave in (leaders, followers):
            for each in wave:
                _read_stored(each, settings)
                bar.update(sum(fold in each.results for fold in _wanted_folds(each)))
            orders = _orders(wave, settings)
            if orders and settings.folder and is_first_rank():
                remove_report(settings.folder)
            with closing(scheduler.run(orders)) as outcomes:
                for order, outcome in outcomes:
                    _note(order, outcome)
                    bar.update()
    for each in contenders:
        _read_stored(each, settings)  # Other jobs may have finished their folds meanwhile.
        if (home := each.home(settings)) and each.is_finished and is_first_rank():
            join_tables(home)
            join_formulas(home, each.fits)
            write_json(home / store.METRICS, summarize([fit.metrics for fit in each.fits]))


def _wanted_folds(contender: Contender) -> Sequence[int]:
    return contender.all_folds if contender.job_fold is None else [contender.job_fold]


def _task(contender: Contender, fold: int, init_from: Path | None = None) -> Task | None:
    """Return a fold's task, or None if it waits for columns that its model has not given."""
    task = contender.maker.task(fold, init_from and init_from / f"fold-{fold}")
    if (leader := contender.columns_from) is None:
        return task
    if fold not in leader.results:
        return None
    config = deepcopy(task.config)
    config["model"]["init_args"]["columns"] = leader.results[fold].features.columns
    return Task(config, {"": Stage(config, task.last_stage.data)})


def _read_stored(contender: Contender, settings: Settings) -> None:
    """Take up every finished fold, so that one of other data is refused before more is trained."""
    if (home := contender.home(settings)) is None or contender.failure:
        return
    for fold in set(contender.all_folds) - contender.results.keys():
        if store.is_finished(folder := home / f"fold-{fold}") and (task := _task(contender, fold)):
            result = stored_result(folder, task.config, task.last_stage.data)
            if result and task.is_done_in(result):
                contender.results[fold] = result


def _orders(contenders: Sequence[Contender], settings: Settings) -> list[Order]:
    """Go fold by fold, so that a failure shows early, with the quick baselines at the end."""
    sound = [each for each in contenders if not each.failure]
    pending = [(c, fold) for c in sound for fold in _wanted_folds(c) if fold not in c.results]
    pending.sort(key=lambda pair: (not is_network(pair[0].maker.last), pair[1]))
    of_format_1 = [c for c in sound if (home := c.home(settings)) and store.has_format_1(home)]
    orders = []
    for contender, fold in pending:
        config, home = contender.config, contender.home(settings)
        reuses = not contender.is_control and (config["stages"] or not contender.folder)
        if task := _task(contender, fold, settings.init_from if reuses else None):
            if contender in of_format_1:  # Its folds have no encoder, and must all be alike.
                for stage in task.stages.values():
                    stage.data.table_encoder = None
            is_light = contender.small and is_on_cpu(config) and is_one_process(config)
            task = replace(
                task,
                name=f"fold-{fold}",
                threads=1 if is_light else None,
                shows_progress=settings.fit_progress and (len(pending) == 1 or not is_light),
            )
            # The first fold's model is the one that a table measures and a report explains.
            orders.append(Order(task, home and home / task.name, contender, fold == 0))
    return orders


def _note(order: Order, outcome: Result | Failure) -> None:
    contender, fold = order.group, order.task.config["data"]["init_args"]["fold"]
    assert isinstance(contender, Contender)
    if isinstance(outcome, Result):
        contender.results[fold] = outcome
    elif isinstance(outcome.error, BlockingIOError):  # Another command has the folder.
        outcome.throw()
    elif contender.failure is None:
        contender.failure = replace(outcome, place=f"in fold {fold}, ")


class _Bar(tqdm):  # type: ignore[misc]
    monitor_interval = 0  # Its thread has no place in a process that forks.

    def __init__(self, fits: int, models: int, shown: bool) -> None:
        is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
        super().__init__(
            desc=f"{models} models" if models > 1 else None,
            total=fits,
            unit="fit",
            smoothing=0,
            disable=not (shown and fits > 1 and is_first_rank()),
            mininterval=0.2 if is_live else 10,  # A log file keeps every refresh.
        )
