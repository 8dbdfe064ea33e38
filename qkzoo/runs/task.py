"""A task: everything that one fit needs, so that any process can do it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qkzoo.analysis.results import Result
from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule


@dataclass(frozen=True)
class Stage:
    """One training of one model."""

    config: Config
    data: KFoldDataModule  # with its samples, its split and its seed


@dataclass(frozen=True)
class Task:
    """A recipe on one split.

    Args:
        config: The whole config, with its fold.
        stages: By name. A recipe without stages has one, named "".
        rescore: The ``model`` sections to score the result as, by name.
        reused: The results of leading stages that another run has finished.
        start: A checkpoint to go on from: a ``last.ckpt`` with its optimiser and epoch, or a
            ``best.ckpt``'s weights.
        name: What its progress bar and its W&B keys start with, such as "fold-0".
        threads: Sums round by the number of threads. None takes what the process has.
        shows_progress: Whether it may draw a progress bar.
        keeps_optimizer: Whether the result holds the last epoch's checkpoint, if no folder does.
        keeps_estimator: Whether a scikit-learn model is to be saved. A study's are not: a forest
            for each fold would take more time and space than the rest of the study.
    """

    config: Config
    stages: Mapping[str, Stage]
    rescore: Mapping[str, Config] = field(default_factory=dict)
    reused: Mapping[str, Result] = field(default_factory=dict)
    start: Path | None = None
    name: str = ""
    threads: int | None = None
    shows_progress: bool = False
    keeps_optimizer: bool = False
    keeps_estimator: bool = False

    def is_done_in(self, result: Result) -> bool:
        """Whether a stored result of this task has each of its stages and rescorings."""
        has_stages = self.stages.keys() <= {"", *result.stages}
        return has_stages and self.rescore.keys() <= result.rescored.keys()

    @property
    def last_stage(self) -> Stage:
        return list(self.stages.values())[-1]
