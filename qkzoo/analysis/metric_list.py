"""The metrics that can pick a best epoch or decide a verdict. Everything else reads this list."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from qkzoo.errors import InputError


@dataclass(frozen=True)
class Metric:
    """
    Args:
        label: Its name in tables and figures.
        class_score: The score of each class against the rest, if it is their mean.
        of_positive: Whether it is the positive class's score instead, where there is such a class.
        is_correlation: Whether it reaches down to -1, and not only to 0.
        most: The largest value that it can have.
    """

    label: str
    class_score: str | None = None
    of_positive: bool = False
    higher_is_better: bool = True
    is_correlation: bool = False
    most: float = 1.0


METRICS = {
    "auc_macro": Metric("macro AUC", "auc"),
    "auc_micro": Metric("micro AUC"),
    "accuracy": Metric("accuracy"),
    "balanced_accuracy": Metric("balanced accuracy", "recall"),
    "precision_macro": Metric("macro precision", "precision"),
    "f1_macro": Metric("macro F1", "f1"),
    "sensitivity": Metric("sensitivity", "recall", of_positive=True),
    "specificity": Metric("specificity", "specificity", of_positive=True),
    "ppv": Metric("PPV", "precision", of_positive=True),
    "npv": Metric("NPV", "npv", of_positive=True),
    "mcc": Metric("MCC", is_correlation=True),
    "average_precision": Metric("average precision", "average_precision", of_positive=True),
    "brier": Metric("Brier score", higher_is_better=False, most=2.0),
    "calibration_error": Metric("calibration error", higher_is_better=False),
    "loss": Metric("loss", higher_is_better=False, most=math.inf),
}
DEFAULT_METRIC = "auc_macro"

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]  # The parser offers these choices.


def check_metric(name: str) -> None:
    if name not in METRICS:
        raise InputError(f"--metric must be one of {', '.join(METRICS)}, not {name}")
