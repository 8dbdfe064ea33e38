"""Classification metrics, computed once from all the scores of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Literal

import numpy as np
from torch.nn import functional
from torchmetrics.functional import classification

from qkzoo.analysis.roc import Array, auc, background_efficiency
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
    labels, predicted = scores.labels, scores.logits.argmax(1)
    odds = np.ascontiguousarray(scores.log_odds().numpy().T)  # (classes, N)
    truth = np.arange(count)[:, None] == labels.numpy()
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
        ClassMetrics(support, precision[k], recall[k], f1[k], auc(odds[k], truth[k]))
        if support
        else ClassMetrics(support)
        for k, support in enumerate(confusion.sum(1).tolist())
    ]
    per_class = dict(zip(class_names, classes, strict=True))
    return Metrics(
        accuracy=int(confusion.trace()) / len(labels),
        balanced_accuracy=_macro([each.recall for each in classes]),
        auc_macro=_macro([each.auc for each in classes]),
        auc_micro=auc(odds, truth),
        precision_macro=_macro([each.precision for each in classes]),
        f1_macro=_macro([each.f1 for each in classes]),
        loss=float(functional.cross_entropy(scores.logits.double(), labels)),
        samples=len(labels),
        missing_classes=[name for name, each in per_class.items() if not each.support],
        per_class=per_class,
        confusion_matrix=confusion.tolist(),
        background_rejection=background_rejection(odds[1], truth[1]) if count == 2 else {},
    )


def background_rejection(score: Array, signal: Array) -> dict[str, float | None]:
    """One over the share of the background that passes a cut, by the signal's share that does.

    It is None where no background passes, and without both classes.
    """
    if signal.all() or not signal.any():
        return dict.fromkeys(map(str, EFFICIENCIES))
    shares = background_efficiency(score, signal, np.array(EFFICIENCIES)).tolist()
    return {str(at): 1 / s if s else None for at, s in zip(EFFICIENCIES, shares, strict=True)}


def _macro(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
