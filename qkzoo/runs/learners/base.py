"""What every kind of model offers to a study."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.metrics import compute_metrics
from qkzoo.analysis.operating_point import OperatingPoint
from qkzoo.analysis.results import Features, Result
from qkzoo.analysis.scores import Scores
from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.layers.variational import Twins


@dataclass(frozen=True)
class Setting:
    """What surrounds one stage's training. ``Task`` explains the last three."""

    folder: Path | None = None  # where it keeps each epoch
    title: str | None = None  # of its progress bar, if it has one
    logger: WandbLogger | None = None
    previous: Result | None = None  # of the stage before
    start: Path | None = None
    keeps_optimizer: bool = False
    keeps_estimator: bool = False


class Learner(ABC):
    """An untrained model, and its data."""

    def __init__(self, config: Config, data: KFoldDataModule) -> None:
        self.config = config
        self.data = data
        self.positive = Decision.named(data.samples.class_names, data.positive).positive
        self.operating_point = OperatingPoint.of_config(config)
        if self.operating_point:
            self.operating_point.require_samples(data.samples.labels[data.split.val], self.positive)

    @abstractmethod
    def fit(self, setting: Setting) -> Result:
        """Train on the training part, and score the others."""

    @abstractmethod
    def features(self) -> Features:
        """Say what the model really reads of its input. Training may narrow it."""

    def parameters(self) -> int:
        """Count the weights that are trained by gradients."""
        return 0

    def twins(self) -> Twins:
        return {}

    def missing_twins(self) -> list[str]:
        return []

    def held_out_parts(self) -> list[str]:
        return [part for part in ("val", "test") if len(getattr(self.data.split, part))]

    def decide(self, scores: Mapping[str, Scores]) -> Decision:
        """Choose the threshold, if one is wanted, from the validation part's scores alone."""
        if self.operating_point is None:
            return Decision(self.positive)
        val = scores["val"].predictions()
        self.operating_point.require_samples(val.labels, self.positive)
        return self.operating_point.choose(val.labels, val.logits, self.positive)

    def result(
        self, scores: Mapping[str, Scores], importances: Sequence[float] | None, **fields: Any
    ) -> Result:
        """Make a result of the held-out parts' scores, and of a rating of each feature."""
        samples, split = self.data.samples, self.data.split
        if importances and (encoder := self.data.table_encoder):
            importances = encoder.by_column(importances)
        names = samples.feature_names or [f"x_{k + 1}" for k in range(len(importances or ()))]
        rows = sorted([*split.val.tolist(), *split.test.tolist()]) if samples.files else []
        decision, classes = self.decide(scores), samples.class_names
        return Result(
            self.config,
            {part: compute_metrics(s, classes, decision).as_dict() for part, s in scores.items()},
            {part: each.predictions(decision) for part, each in scores.items()},
            self.data.record(),
            self.features(),
            importances=dict(zip(names, importances, strict=True)) if importances else None,
            files={row: samples.files[row] for row in rows} if samples.files else None,
            **fields,
        )
