"""Classification metrics, computed once from all the scores of a split."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification

from qkzoo.analysis import roc
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.roc import Array, background_efficiency, log_odds
from qkzoo.analysis.scores import Scores

EFFICIENCIES = (0.3, 0.5, 0.9)  # the shares of the signal at which its rejection is given
Counts = tuple[Array, list[list[float]]]  # the confusion matrix; precision, recall and F1 by class


@dataclass(frozen=True)
class ClassMetrics:
    """One class against the rest. All but ``support`` is None if the split lacks the class."""

    support: int
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    auc: float | None = None


@dataclass(frozen=True)
class Metrics:
    """One split's metrics. Macro averages leave out ``missing_classes``."""

    scalars: dict[str, float | None]  # each of METRICS
    samples: int
    missing_classes: list[str]
    per_class: dict[str, ClassMetrics]
    confusion_matrix: list[list[int]]  # a row for each true class
    background_rejection: dict[str, float | None]  # by signal efficiency; for two classes only

    def as_dict(self) -> dict[str, Any]:
        """Return the split's part of ``metrics.json``."""
        content = asdict(self)
        return {**content.pop("scalars"), **content}


def reported_auc(score: Array, positive: Array) -> float | None:
    """Return torchmetrics' AUC, or None without both positive and negative samples."""
    if positive.all() or not positive.any():
        return None
    # torchmetrics would pass scores outside [0, 1] through a sigmoid, which saturates.
    ranks = np.unique(score, return_inverse=True)[1].ravel()
    shares, target = torch.from_numpy(ranks / len(ranks)), torch.from_numpy(positive.ravel())
    return float(classification.binary_auroc(shares, target.long(), validate_args=False))


def compute_metrics(scores: Scores, class_names: Sequence[str], quick: bool = False) -> Metrics:
    """Score a split with torchmetrics.

    Args:
        quick: For each epoch of a fit: take the same numbers from NumPy, in a fraction of the
            time, and leave out the background rejection.
    """
    count = len(class_names)
    labels, predicted, logits = scores.labels, scores.logits.argmax(1), scores.logits.double()
    odds = np.ascontiguousarray(log_odds(logits.numpy()).T)  # (classes, N)
    truth = np.arange(count)[:, None] == labels.numpy()
    auc, counts = (roc.auc, _quick_counts) if quick else (reported_auc, _reported_counts)
    confusion, (precision, recall, f1) = counts(predicted, labels, count)
    classes = [
        ClassMetrics(support, precision[k], recall[k], f1[k], auc(odds[k], truth[k]))
        if support
        else ClassMetrics(support)
        for k, support in enumerate(confusion.sum(1).tolist())
    ]
    pooled = {
        "accuracy": int(confusion.trace()) / len(labels),
        "auc_micro": auc(odds, truth),
        # The plain cross-entropy, whatever the model trained on, so that runs compare.
        "loss": float(functional.cross_entropy(logits, labels)),
    }
    per_class = dict(zip(class_names, classes, strict=True))
    return Metrics(
        scalars={
            name: _macro(classes, metric.mean_of) if metric.mean_of else pooled[name]
            for name, metric in METRICS.items()
        },
        samples=len(labels),
        missing_classes=[name for name, each in per_class.items() if not each.support],
        per_class=per_class,
        confusion_matrix=confusion.tolist(),
        background_rejection=(
            background_rejection(odds[1], truth[1]) if count == 2 and not quick else {}
        ),
    )


def _reported_counts(predicted: Tensor, labels: Tensor, classes: int) -> Counts:
    confusion = classification.multiclass_confusion_matrix(predicted, labels, classes)
    return confusion.numpy(), [
        metric(predicted, labels, classes, average=None, validate_args=False).tolist()
        for metric in (
            classification.multiclass_precision,
            classification.multiclass_recall,
            classification.multiclass_f1_score,
        )
    ]


def _quick_counts(predicted: Tensor, labels: Tensor, classes: int) -> Counts:
    cells = labels.numpy().astype(np.int64) * classes + predicted.numpy()
    confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    chosen, present = confusion.sum(0), confusion.sum(1)
    totals = np.array([chosen, present, (chosen + present) / 2])
    # Without any such sample the score is 0. torchmetrics too divides in float32.
    shares = np.divide(confusion.diagonal(), np.maximum(totals, 0.5), dtype=np.float32)
    return confusion, shares.tolist()


def background_rejection(score: Array, signal: Array) -> dict[str, float | None]:
    """One over the share of the background that passes a cut, by the signal's share that does.

    It is None where no background passes, and without both classes.
    """
    if signal.all() or not signal.any():
        return dict.fromkeys(map(str, EFFICIENCIES))
    shares = background_efficiency(score, signal, np.array(EFFICIENCIES)).tolist()
    return {str(at): 1 / s if s else None for at, s in zip(EFFICIENCIES, shares, strict=True)}


def _macro(classes: Sequence[ClassMetrics], score: str) -> float | None:
    defined = [value for each in classes if (value := getattr(each, score)) is not None]
    return fmean(defined) if defined else None
