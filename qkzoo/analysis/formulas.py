"""The metrics' formulas in NumPy, which an epoch's metrics and the bootstrap share.

Counts have the classes along their first axis, and may have resamples along a second. NaN stands
for an undefined value.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.roc import Array

CALIBRATION_BINS = 15
RATES = ("recall", "precision", "f1", "specificity", "npv")


def class_rates(support: Array, called: Array, hits: Array) -> dict[str, Array]:
    """Return each of RATES for each class against the rest.

    Args:
        support, called, hits: How many samples are of a class, are predicted as it, and both.
    """
    total = support.sum(0)
    others = total - support
    rejections = others - called + hits
    out_of = np.array([support, called, (support + called) / 2, others, total - called])
    # Where no sample is predicted to be of a kind, the share that is right counts as 0.
    rates = np.array([hits, hits, hits, rejections, rejections]) / np.maximum(out_of, 0.5)
    if not support.all():
        rates[:3, support == 0] = rates[3:, others == 0] = np.nan
    return dict(zip(RATES, rates, strict=True))


def from_classes(
    by_class: Mapping[str, Array], present: Array, positive: int | None
) -> dict[str, Array]:
    """Return the metrics that follow from these scores of each class.

    Args:
        present: Whether each class has samples. A mean leaves out those that have none.
    """
    table = np.array(list(by_class.values()))  # (scores, classes, ...)
    if (counted := np.isfinite(table) & present).all():
        averages = table.sum(1) / len(present)
    else:
        with np.errstate(invalid="ignore"):
            averages = table.sum(1, where=counted) / counted.sum(1)
    means = dict(zip(by_class, averages, strict=True))
    return {
        name: by_class[score][positive]
        if metric.of_positive and positive is not None
        else means[score]
        for name, metric in METRICS.items()
        if (score := metric.class_score) and score in by_class
    }


def matthews(support: Array, called: Array, hits: Array, positive: int | None) -> Array:
    """Return the MCC of the positive class against the rest, or else of all classes."""
    total = support.sum(0)
    if positive is None:
        covariance = hits.sum(0) * total - (support * called).sum(0)
        of_labels, of_calls = total**2 - (support**2).sum(0), total**2 - (called**2).sum(0)
    else:
        covariance = hits[positive] * total - support[positive] * called[positive]
        of_labels = support[positive] * (total - support[positive])
        of_calls = called[positive] * (total - called[positive])
    # Predictions that are all the same have a covariance of 0, and so an MCC of 0.
    spread = np.sqrt(np.maximum(1.0 * of_labels * of_calls, 1))
    return np.where(of_labels > 0, covariance / spread, np.nan)


def losses(odds: Array, labels: Array) -> Array:
    """Return each sample's cross-entropy, from (classes, N) log-odds."""
    own = odds[labels, np.arange(len(labels))]
    return np.asarray(np.log1p(np.exp(-np.abs(own))) - np.minimum(own, 0))


def squared_errors(odds: Array, truth: Array, positive: int | None) -> Array:
    """Return each sample's Brier score: of the positive class, or summed over the classes.

    ``truth`` holds the labels one-hot, as (classes, N) like the log-odds.
    """
    if positive is None:
        with np.errstate(over="ignore"):  # NumPy's exp is faster than SciPy's expit.
            errors = 1 / (1 + np.exp(-odds)) - truth
        return np.asarray(np.einsum("kn,kn->n", errors, errors))
    return np.asarray(np.square(expit(odds[positive]) - truth[positive]))


def confidences(odds: Array, truth: Array, positive: int | None) -> tuple[Array, Array]:
    """Return the probability of the positive or else the most probable class, and if it is so."""
    place = (odds.argmax(0), np.arange(odds.shape[1])) if positive is None else positive
    # A forest's votes fall right on the edges of bins, where rounding would decide. This puts
    # them in the lower bin, as scikit-learn does.
    return expit(odds[place]) * (1 - 1e-9), truth[place]


def calibration_bins(confidence: Array) -> Array:
    return (confidence * CALIBRATION_BINS).astype(int)
