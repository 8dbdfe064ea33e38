"""Classification metrics, computed once from all the scores of a split."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification, mean_squared_error

from qkzoo.analysis import formulas
from qkzoo.analysis.decision import Decision
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.quick_metrics import defined, odds_and_truth, quick_metrics
from qkzoo.analysis.roc import Array, background_efficiency
from qkzoo.analysis.scores import Scores

EFFICIENCIES = (0.3, 0.5, 0.9)  # the shares of the signal at which its rejection is given
_OF_MEMBERS = {  # These need samples of the class.
    "precision": classification.multiclass_precision,
    "recall": classification.multiclass_recall,
    "f1": classification.multiclass_f1_score,
}
_OF_OTHERS = {  # These need samples of another class.
    "specificity": classification.multiclass_specificity,
    "npv": classification.multiclass_negative_predictive_value,
}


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
    missing_classes: list[str] = field(default_factory=list)
    per_class: dict[str, ClassMetrics] = field(default_factory=dict)
    confusion_matrix: list[list[int]] = field(default_factory=list)  # a row for each true class
    # By signal efficiency; for two classes only.
    background_rejection: dict[str, float | None] = field(default_factory=dict)
    decision: dict[str, Any] = field(default_factory=dict)  # the positive class and its threshold

    def as_dict(self) -> dict[str, Any]:
        """Return the split's part of ``metrics.json``."""
        content = asdict(self)
        return {**content.pop("scalars"), **content}


def reported_auc(score: Array, positive: Array) -> float | None:
    """Return torchmetrics' AUC, or None without both positive and negative samples."""
    return _of_ranks(classification.binary_auroc, score, positive)


def compute_metrics(
    scores: Scores,
    class_names: Sequence[str],
    decision: Decision | None = None,
    quick: bool = False,
) -> Metrics:
    """Score a split with torchmetrics.

    Args:
        decision: The class of interest and its threshold, if not the default ones.
        quick: For each epoch of a fit: take the scalars alone from NumPy, in a fraction of the
            time.
    """
    decision = decision or Decision.named(class_names, None)
    labels, logits, positive = scores.labels, scores.logits.double(), decision.positive
    if quick:
        return Metrics(quick_metrics(labels.numpy(), logits.numpy(), decision), len(labels))
    count, predicted = len(class_names), torch.from_numpy(decision.predict(logits.numpy()))
    odds, truth = odds_and_truth(labels.numpy(), logits.numpy())
    confusion = classification.multiclass_confusion_matrix(predicted, labels, count).numpy()
    support = confusion.sum(1)
    by_class = _rates(predicted, labels, support) | _rankings(odds, truth, positive)
    confidence, came_true = map(torch.from_numpy, formulas.confidences(odds, truth, positive))
    values = {
        **formulas.from_classes(by_class, support > 0, positive),
        "accuracy": int(confusion.trace()) / len(labels),
        "auc_micro": reported_auc(odds, truth),
        # The plain cross-entropy, whatever the model trained on, so that runs compare.
        "loss": float(functional.cross_entropy(logits, labels)),
        "mcc": _matthews(predicted, labels, count, positive),
        "brier": _brier(logits.softmax(1), torch.from_numpy(truth.T), positive),
        "calibration_error": classification.binary_calibration_error(
            confidence, came_true.long(), formulas.CALIBRATION_BINS, validate_args=False
        ).item(),
    }
    per_class = {
        name: ClassMetrics(
            int(support[k]), **{s: defined(by_class[s][k]) for s in (*_OF_MEMBERS, "auc")}
        )
        for k, name in enumerate(class_names)
    }
    return Metrics(
        scalars={name: defined(values[name]) for name in METRICS},
        samples=len(labels),
        missing_classes=[name for name, each in per_class.items() if not each.support],
        per_class=per_class,
        confusion_matrix=confusion.tolist(),
        background_rejection=(
            background_rejection(odds[positive], truth[positive]) if count == 2 else {}
        ),
        decision=decision.entry(class_names),
    )


def _rates(predicted: Tensor, labels: Tensor, support: Array) -> dict[str, Array]:
    """Score each class's predictions. torchmetrics would give 0 for what is undefined."""
    rates = {}
    for metrics, needed in ((_OF_MEMBERS, support), (_OF_OTHERS, len(labels) - support)):
        for name, metric in metrics.items():
            values = metric(predicted, labels, len(support), average=None, validate_args=False)
            rates[name] = np.where(needed > 0, values.double().numpy(), np.nan)
    return rates


def _rankings(odds: Array, truth: Array, positive: int | None) -> dict[str, Array]:
    """Score how each class's log-odds rank the samples."""
    aucs, precisions = np.full((2, len(odds)), np.nan)
    for k, (score, members) in enumerate(zip(odds, truth, strict=True)):
        aucs[k] = reported_auc(score, members)
        if positive in (None, k):
            precisions[k] = _of_ranks(classification.binary_average_precision, score, members)
    return {"auc": aucs, "average_precision": precisions}


def _of_ranks(metric: Callable[..., Tensor], score: Array, positive: Array) -> float | None:
    if positive.all() or not positive.any():
        return None
    # torchmetrics would pass scores outside [0, 1] through a sigmoid, which saturates.
    ranks = np.unique(score, return_inverse=True)[1].ravel()
    shares, target = torch.from_numpy(ranks / len(ranks)), torch.from_numpy(positive.ravel())
    return float(metric(shares, target.long(), validate_args=False))


def _matthews(predicted: Tensor, labels: Tensor, count: int, positive: int | None) -> float | None:
    if positive is not None:
        predicted, labels, count = (predicted == positive).long(), (labels == positive).long(), 2
    if (labels == labels[0]).all():
        return None
    if (predicted == predicted[0]).all():  # torchmetrics would give a constant guess some merit.
        return 0.0
    mcc = classification.multiclass_matthews_corrcoef(predicted, labels, count, validate_args=False)
    return float(mcc.clamp(-1, 1))


def _brier(probabilities: Tensor, truth: Tensor, positive: int | None) -> float:
    if positive is not None:
        return float(mean_squared_error(probabilities[:, positive], truth[:, positive].double()))
    error = mean_squared_error(probabilities.flatten(), truth.flatten().double())
    return float(error) * truth.shape[1]


def background_rejection(score: Array, signal: Array) -> dict[str, float | None]:
    """One over the share of the background that passes a cut, by the signal's share that does.

    It is None where no background passes, and without both classes.
    """
    if signal.all() or not signal.any():
        return dict.fromkeys(map(str, EFFICIENCIES))
    shares = background_efficiency(score, signal, np.array(EFFICIENCIES)).tolist()
    return {str(at): 1 / s if s else None for at, s in zip(EFFICIENCIES, shares, strict=True)}
