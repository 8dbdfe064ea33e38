"""What a fit gives, as plain values. It needs no torch, so that a report does not either."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.formula.printed import PrintedFormula
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.roc import Array
from qkzoo.files import Named

SplitMetrics = dict[str, dict[str, Any]]  # by split: the content of a fit's metrics.json


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's outputs on one split, in the dataset's order."""

    index: Array  # (N,) rows of the dataset
    labels: Array  # (N,)
    logits: Array  # (N, classes)
    decision: Decision = field(default_factory=Decision)

    @property
    def predicted(self) -> Array:
        """The (N,) positions of the predicted classes."""
        return self.decision.predict(self.logits)

    @cached_property
    def probabilities(self) -> Array:
        return np.asarray(softmax(self.logits.astype(float), axis=1))

    def columns(self, class_names: Sequence[str]) -> dict[str, Any]:
        """Return each sample's predicted class and probabilities, by their columns' names."""
        shares = zip(class_names, np.ascontiguousarray(self.probabilities.T), strict=True)
        return {
            "prediction": Named(self.predicted, class_names),
            **{f"p_{name}": column for name, column in shares},
        }


def prediction_columns(splits: Mapping[str, Predictions], classes: Sequence[str]) -> dict[str, Any]:
    """Return the columns of ``predictions.csv``."""
    parts = [(part.index, part.labels, part.logits) for part in splits.values()]
    index, labels, logits = map(np.concatenate, zip(*parts, strict=True))
    whole = Predictions(index, labels, logits, next(iter(splits.values())).decision)
    split = np.arange(len(splits)).repeat([len(part.index) for part in splits.values()])
    return {
        "split": Named(split, list(splits)),
        "index": whole.index,
        "label": Named(whole.labels, classes),
        **whole.columns(classes),
    }


@dataclass(frozen=True)
class Features:
    """What a model reads of its input. By default, all of it."""

    components: int | None = None  # this many principal components
    columns: list[int] | None = None  # these positions in the flattened input


@dataclass(frozen=True)
class DataRecord:
    """What a fit notes of its data, by which it is paired with others: ``run.json``."""

    data_digest: str | None = None  # of all the data
    data_fingerprint: str | None = None  # of all the data and the split
    sampled_fingerprint: str | None = None  # of the split and some data: all that format 1 has
    class_names: list[str] = field(default_factory=list)
    train_samples: int = 0
    test_split: str | None = None  # "rotating", "shared" or "disjoint"; "none" for a final model
    test_groups: list[int] | None = None
    dropped_copies: int = 0  # of held-out samples, which were left out of training
    leaks: list[str] = field(default_factory=list)  # a notice of each kind that is likely

    def conflicts_with(self, other: Self, same_split: bool) -> bool:
        """Whether the two show different data; or, where they should share one, another split."""
        if not (self.data_digest and other.data_digest):
            return same_split and self.sampled_fingerprint != other.sampled_fingerprint
        if same_split:
            return self.data_fingerprint != other.data_fingerprint
        return self.data_digest != other.data_digest


@dataclass(frozen=True, eq=False)
class Result:
    """One finished fit, fresh or read back from a store. With stages, it is also the last one's."""

    config: dict[str, Any]
    metrics: SplitMetrics
    predictions: Mapping[str, Predictions]
    record: DataRecord = field(default_factory=DataRecord)
    features: Features = field(default_factory=Features)
    epochs: Sequence[Mapping[str, Any]] = ()  # the rows of history.csv
    importances: Mapping[str, float] | None = None  # by feature
    files: Mapping[int, str] | None = None  # of the samples that were scored, by their rows
    start: Mapping[str, Any] | None = None  # a stage's "scores" before training, and its "edges"
    formula: PrintedFormula | None = None  # of a KAN with symbolic edges
    rescored: Mapping[str, SplitMetrics] = field(default_factory=dict)
    stages: Mapping[str, "Result"] = field(default_factory=dict)
    best: bytes | None = field(default=None, repr=False)  # the best epoch's checkpoint
    last: bytes | None = field(default=None, repr=False)  # the last one's, with the optimiser
    # A fitted scikit-learn model, which gives inputs their logits. A study does not save it.
    predictor: Callable[..., Array] | None = field(default=None, repr=False)

    @property
    def test_metrics(self) -> dict[str, Any]:
        return self.metrics["test"]

    @property
    def is_final(self) -> bool:
        """Whether it was trained without a test part."""
        return self.record.test_split == "none"

    @property
    def decision(self) -> Decision:
        """The class of interest, and the threshold that was chosen for it."""
        return next((part.decision for part in self.predictions.values()), Decision())

    @property
    def validated(self) -> int:
        """The number of validation samples."""
        return int(self.metrics.get("val", {}).get("samples", 0))

    @property
    def data(self) -> dict[str, Any]:
        """The options of its data."""
        return dict(self.config["data"].get("init_args", {}))

    @property
    def position(self) -> tuple[int, int]:
        """The fold; and the seed, if that is all that tells repeated fits of one split apart."""
        fold = self.data.get("fold")
        return (-1, self.config["seed_everything"]) if fold is None else (fold, 0)

    @property
    def class_names(self) -> list[str]:
        return class_names_of(self.metrics, self.record.class_names)

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each epoch of every stage, with the stage's number."""
        stages = enumerate(self.stages.values() or [self])
        rows = [{**epoch, "stage": k} for k, stage in stages for epoch in stage.epochs]
        return pd.DataFrame(rows, columns=None if rows else ["seconds", "stage"], dtype=float)

    @property
    def last_stage(self) -> pd.DataFrame:
        return self.history[self.history["stage"] == self.history["stage"].max()]

    def without_weights(self, keep_best: bool = False) -> "Result":
        stages = {name: stage.without_weights() for name, stage in self.stages.items()}
        best = self.best if keep_best else None
        return replace(self, stages=stages, best=best, last=None, predictor=None)


def class_names_of(metrics: SplitMetrics, recorded: Sequence[str]) -> list[str]:
    """A final model may have no scores, and a scored checkpoint has no record of its data."""
    return list(next(iter(metrics.values()))["per_class"] if metrics else recorded)


def summarize(folds: Sequence[SplitMetrics]) -> dict[str, Any]:
    """Add each metric's mean and sample standard deviation, over the folds that define it."""

    def across(statistic: Callable[[list[float]], float], least: int) -> SplitMetrics:
        summary: SplitMetrics = {split: {} for split in folds[0]}
        for split, metrics in summary.items():
            for name in METRICS:
                values = [value for fold in folds if (value := fold[split][name]) is not None]
                metrics[name] = statistic(values) if len(values) >= least else None
        return summary

    return {
        "folds": list(folds),
        "mean": across(statistics.fmean, 1),
        "std": across(statistics.stdev, 2),
    }
