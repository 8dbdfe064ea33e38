"""Tells, from validation alone, whether a twin failed to train.

A twin borrows its model's learning rate and epochs, which may not suit it. To beat a twin that
learnt nothing shows nothing about the part that it replaces.
"""

import numpy as np

from qkzoo.analysis.results import Result
from qkzoo.analysis.study import Model

_CONSTANT = 0.01  # the range, over a split, within which all of a model's probabilities stay


def failed_to_train(twin: Model, model: Model) -> bool:
    """Whether it is constant in some fold, or does no better than chance where its model does."""
    if any("val" not in fit.metrics for fit in (*twin.fits, *model.fits)):
        return False
    ranges = [np.ptp(fit.predictions["val"].probabilities, axis=0).max() for fit in twin.fits]
    errors = np.array([_error_of_chance(fit) for fit in twin.fits])
    # AUCs, in standard errors above chance. They are NaN where a split has only one class.
    own, models = ((each.scores("auc_macro", "val") - 0.5) / errors for each in (twin, model))
    constant = (np.array(ranges) < _CONSTANT) & (models > 2)
    lost = (own < 2) & (models - own > 4)
    # Together the folds show what each alone is too small to. Repeats add no new samples.
    pooling = min(len(errors), twin.fits[0].data["folds"]) ** 0.5
    lost_overall = own.mean() * pooling < 2 and (models - own).mean() * pooling > 3
    return bool(constant.any() or lost.any() or lost_overall or max(ranges) < _CONSTANT**2)


def _error_of_chance(fit: Result) -> float:
    """Return the standard error of random scores' validation AUC, by Mann and Whitney."""
    total = fit.validated
    sizes = np.array([each["support"] for each in fit.metrics["val"]["per_class"].values()])
    sizes = sizes[(sizes > 0) & (sizes < total)]
    variances = (total + 1) / (12 * sizes * (total - sizes))
    # The classes' AUCs are averaged, and one of them follows from the others.
    return float(np.sqrt(variances.mean() / (len(sizes) - 1))) if len(sizes) else np.nan
