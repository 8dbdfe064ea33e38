"""A 95% interval for a model's own mean score on test.

Its variance has two parts: which samples happened to be tested, from a bootstrap; and the luck of
each fit, from the spread of the fits' scores. A sample that several fits were tested on is drawn
for all of them at once, so neither repeats nor a shared test split pass for more data.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from qkzoo.analysis.bootstrap import BATCH, weighted
from qkzoo.analysis.metric_list import METRICS, Metric
from qkzoo.analysis.results import Predictions, Result
from qkzoo.analysis.roc import Array
from qkzoo.analysis.statistics import ALPHA

Interval = tuple[float, float]

_FEWEST_RESAMPLES, _MOST_RESAMPLES = 50, 400
_WORK = 2e6  # Large test parts get fewer resamples, to score about this many logits.


def score_intervals(
    fits: Sequence[Result], metrics: Sequence[str] = tuple(METRICS)
) -> dict[str, Interval | None]:
    """Return the interval of each metric's mean over some fits of one model.

    It is None for a metric that is undefined, or that rests on a single sample or group.
    """
    parts = [fit.predictions["test"] for fit in fits]
    units, count = _number_units(fits)
    # Replicas are independent, so the spread of their scores holds both parts of the variance.
    are_replicas = len(fits) > 1 and fits[0].record.test_split == "disjoint"
    are_replicas &= count == sum(len(np.unique(each)) for each in units)
    resampled = None if are_replicas else _resample(metrics, parts, units, count)
    # Repeats of rotating folds train on the same samples again, so they count as one pass.
    tested = np.concatenate([part.index for part in parts])
    is_shared = all(np.array_equal(part.index, parts[0].index) for part in parts)
    passes = 1.0 if is_shared else len(tested) / len(np.unique(tested))
    members = _units_by_class(parts, units)
    intervals: dict[str, Interval | None] = {}
    for row, name in enumerate(metrics):
        scores = np.array([fit.test_metrics[name] for fit in fits], dtype=float)
        scores = scores[np.isfinite(scores)]
        variances = []  # each part, with its degrees of freedom
        if len(scores) > 1:
            variances.append((scores.var(ddof=1) * passes / len(scores), len(scores) - 1.0))
        if resampled is not None and count > 1 and np.isfinite(resampled[row]).sum() > 1:
            variance = np.nanvar(resampled[row], ddof=1) * count / (count - 1)
            variances.append((variance, 1 / (1 / (count - 1) + 1 / resampled.shape[1])))
        intervals[name] = None
        if variances and count > 1:
            share = share_of_one(METRICS[name], members, count, parts[0].decision.positive)
            intervals[name] = _interval(METRICS[name], float(scores.mean()), variances, share)
    return intervals


def share_of_one(metric: Metric, members: Array, total: float, positive: int | None) -> float:
    """Return about how much of a metric's range one sample decides.

    Args:
        members: The number of samples of each class.
        total: The number of all samples.
    """
    if metric.class_score is None and not metric.is_correlation:
        return 1 / total
    if metric.class_score in ("specificity", "npv"):
        members = np.maximum(total - members, 1)
    if metric.of_positive and positive is not None:
        return 1 / max(float(members[positive]), 1)
    present = members[members > 0]  # In a mean over the classes, the rarest one's weigh most.
    return 1 / float(len(present) * present.min())


def _number_units(fits: Sequence[Result]) -> tuple[list[Array], int]:
    """Number what is drawn as a whole, alike in every fit: each group, or else each sample."""
    keys = []
    for fit in fits:
        index, groups = fit.predictions["test"].index, fit.record.test_groups
        keys.append(np.array(groups[: len(index)]) if groups else index)  # A limit cuts the end.
    distinct, numbers = np.unique(np.concatenate(keys), return_inverse=True)
    return np.split(numbers, np.cumsum([len(each) for each in keys])[:-1]), len(distinct)


def _units_by_class(parts: Sequence[Predictions], units: Sequence[Array]) -> Array:
    """Count the samples or groups in which each class was tested."""
    classes = parts[0].logits.shape[1]
    pairs = np.concatenate(units) * classes + np.concatenate([part.labels for part in parts])
    return np.bincount(np.unique(pairs) % classes, minlength=classes)


def _resample(
    metrics: Sequence[str], parts: Sequence[Predictions], units: Sequence[Array], count: int
) -> Array:
    """Return the (metrics, resamples) means over the fits, in each resample of the units."""
    work = sum(part.logits.size for part in parts)
    resamples = int(np.clip(_WORK / work, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
    scorers = [weighted(metrics, part.labels, part.logits, part.decision) for part in parts]
    random, batch, means = np.random.default_rng(0), max(BATCH // count, 8), []
    for done in range(0, resamples, batch):
        drawn = random.integers(count, size=(min(batch, resamples - done), count))
        times = np.stack([np.bincount(each, minlength=count) for each in drawn], 1, dtype="f4")
        with np.errstate(invalid="ignore"):  # A fit's part of a resample may lack a class.
            values = np.array([f(times[own]) for f, own in zip(scorers, units, strict=True)])
            means.append(np.nansum(values, axis=0) / np.isfinite(values).sum(0))
    return np.concatenate(means, axis=1)


def _interval(
    metric: Metric, mean: float, variances: Sequence[tuple[float, float]], share: float
) -> Interval:
    """Return the middle of a distribution that has this mean and variance, and the right range.

    That is a beta distribution for a score, and a gamma distribution for a loss. As in Jeffreys'
    interval for a proportion, half a sample that went wrong is added, and half a one that went
    right. So a test without a single error still leaves room for some.
    """
    variance = sum(part for part, _ in variances)
    if variance > 0:  # Widen it as Student's t would, at Satterthwaite's degrees of freedom.
        freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in variances)
        variance *= (special.stdtrit(freedom, ALPHA / 2) / special.ndtri(ALPHA / 2)) ** 2
    tails = np.array([ALPHA / 2, 1 - ALPHA / 2])
    least = -1 if metric.is_correlation else 0
    if metric.higher_is_better:
        middle = ((mean - least) / (1 - least) + share / 2) / (1 + share)
        variance = (variance / (1 - least) ** 2 + share**2 / 2) / (1 + share) ** 2
        size = max(middle * (1 - middle) / variance - 1, 1)
        ends = least + (1 - least) * special.betaincinv(middle * size, (1 - middle) * size, tails)
    else:
        middle, variance = mean + share / 2, variance + share**2 / 2
        ends = special.gammaincinv(middle**2 / variance, tails) * variance / middle
    return min(float(ends[0]), mean), max(min(float(ends[1]), metric.most), mean)
