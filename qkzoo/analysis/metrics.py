"""Classification metrics, computed once from all the scores of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Literal

import numpy as np
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification

from qkzoo.analysis.scores import Scores

MetricName = Literal[
    "accuracy",
    "balanced_accuracy",
    "auc_macro",
    "auc_micro",
    "precision_macro",
    "f1_macro",
    "loss",
]
EFFICIENCIES = (0.3, 0.5, 0.9)  # the shares of the signal at which its rejection is given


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
    """One split's part of ``metrics.json``. Macro averages leave out ``missing_classes``."""

    accuracy: float
    balanced_accuracy: float | None
    auc_macro: float | None
    auc_micro: float | None
    precision_macro: float | None
    f1_macro: float | None
    loss: float  # the plain cross-entropy, whatever the model trained on, so that runs compare
    samples: int
    missing_classes: list[str]
    per_class: dict[str, ClassMetrics]
    confusion_matrix: list[list[int]]  # a row for each true class
    background_rejection: dict[str, float | None]  # by signal efficiency; for two classes only

    def scalars(self) -> dict[str, float | None]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, float | None)}


def compute_metrics(scores: Scores, class_names: Sequence[str]) -> Metrics:
    count = len(class_names)
    labels, predicted, odds = scores.labels, scores.logits.argmax(1), scores.log_odds()
    truth = functional.one_hot(labels, count)
    confusion = classification.multiclass_confusion_matrix(predicted, labels, count)
    precision, recall, f1 = (
        metric(predicted, labels, count, average=None, validate_args=False).tolist()
        for metric in (
            classification.multiclass_precision,
            classification.multiclass_recall,
            classification.multiclass_f1_score,
        )
    )
    classes = [
        ClassMetrics(support, precision[k], recall[k], f1[k], auc(odds[:, k], truth[:, k]))
        if support
        else ClassMetrics(support)
        for k, support in enumerate(confusion.sum(1).tolist())
    ]
    per_class = dict(zip(class_names, classes, strict=True))
    return Metrics(
        accuracy=int(confusion.trace()) / len(labels),
        balanced_accuracy=_macro([each.recall for each in classes]),
        auc_macro=_macro([each.auc for each in classes]),
        auc_micro=auc(odds.flatten(), truth.flatten()),
        precision_macro=_macro([each.precision for each in classes]),
        f1_macro=_macro([each.f1 for each in classes]),
        loss=float(functional.cross_entropy(scores.logits.double(), labels)),
        samples=len(labels),
        missing_classes=[name for name, each in per_class.items() if not each.support],
        per_class=per_class,
        confusion_matrix=confusion.tolist(),
        background_rejection=background_rejection(odds[:, 1], labels == 1) if count == 2 else {},
    )


def auc(score: Tensor, positive: Tensor) -> float | None:
    """The area under the ROC curve, or None without both positives and negatives."""
    if positive.all() or not positive.any():
        return None
    return float(classification.binary_auroc(_ranks(score), positive, validate_args=False))


def background_rejection(score: Tensor, signal: Tensor) -> dict[str, float | None]:
    """One over the share of the background that passes a cut, by the signal's share that does.

    It is None where no background passes, and without both classes.
    """
    if signal.all() or not signal.any():
        return dict.fromkeys(map(str, EFFICIENCIES))
    curve = classification.binary_roc(_ranks(score), signal.long(), validate_args=False)
    passed, kept = (rates.double().numpy() for rates in curve[:2])
    # The strictest cut that keeps enough signal; between tied scores the curve is a straight line.
    ends = np.searchsorted(kept, np.array(EFFICIENCIES) - 1e-7)
    shares = [
        float(np.interp(at, kept[end - 1 : end + 1], passed[end - 1 : end + 1]))
        for at, end in zip(EFFICIENCIES, ends, strict=True)
    ]
    return {str(at): 1 / s if s else None for at, s in zip(EFFICIENCIES, shares, strict=True)}


def _ranks(score: Tensor) -> Tensor:
    """torchmetrics squashes scores outside [0, 1] until they tie. Ranks keep the order inside."""
    ranks: Tensor = score.unique(return_inverse=True)[1].double() / len(score)
    return ranks


def _macro(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
