"""Every metric from NumPy alone: for each epoch of a fit, and for a report, which has no torch.

Tests hold these to the numbers that torchmetrics gives in ``metrics``.
"""

import math

import numpy as np

from qkzoo.analysis import formulas
from qkzoo.analysis.decision import Decision
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.roc import Array, auc, class_rankings, log_odds


def quick_metrics(labels: Array, logits: Array, decision: Decision) -> dict[str, float | None]:
    """Return each of METRICS, or None where it is undefined."""
    (count, classes), positive = logits.shape, decision.positive
    odds, truth = odds_and_truth(labels, logits)
    confusion = confusion_matrix(labels, decision.predict(logits), classes)
    counts = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    if classes == 2 and positive is not None:
        # Both have the same AUC, and only the positive one's average precision counts.
        own = slice(positive, positive + 1)
        aucs, precisions = (each.repeat(2) for each in class_rankings(odds[own], truth[own]))
    else:
        aucs, precisions = class_rankings(odds, truth)
    by_class = formulas.class_rates(*counts) | {"auc": aucs, "average_precision": precisions}
    confidence, came_true = formulas.confidences(odds, truth, positive)
    gaps = np.bincount(formulas.calibration_bins(confidence), came_true - confidence)
    values = {
        **formulas.from_classes(by_class, counts[0] > 0, positive),
        "accuracy": counts[2].sum() / count,
        "auc_micro": auc(odds, truth),
        "loss": formulas.losses(odds, labels).sum() / count,
        "mcc": formulas.matthews(*counts, positive),
        "brier": formulas.squared_errors(odds, truth, positive).sum() / count,
        "calibration_error": np.abs(gaps).sum() / count,
    }
    return {name: defined(values[name]) for name in METRICS}


def odds_and_truth(labels: Array, logits: Array) -> tuple[Array, Array]:
    """Return each class's log-odds, and whether it is the label, both as (classes, N)."""
    return np.ascontiguousarray(log_odds(logits).T), np.arange(logits.shape[1])[:, None] == labels


def confusion_matrix(labels: Array, predicted: Array, classes: int) -> Array:
    """Return the counts, with a row for each true class."""
    cells = labels.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def defined(value: float | Array | None) -> float | None:
    """Turn NaN into None, which JSON can hold."""
    return None if value is None or math.isnan(value) else float(value)
