"""The metrics that can pick a best epoch or decide a verdict. Everything else reads this list."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from qkzoo.errors import InputError


@dataclass(frozen=True)
class Metric:
    """
    Args:
        label: Its name in tables and figures.
        mean_of: The score of each class, if it is their mean.
    """

    label: str
    mean_of: Literal["auc", "recall", "precision", "f1"] | None = None
    higher_is_better: bool = True


METRICS = {
    "auc_macro": Metric("macro AUC", mean_of="auc"),
    "auc_micro": Metric("micro AUC"),
    "accuracy": Metric("accuracy"),
    "balanced_accuracy": Metric("balanced accuracy", mean_of="recall"),
    "precision_macro": Metric("macro precision", mean_of="precision"),
    "f1_macro": Metric("macro F1", mean_of="f1"),
    "loss": Metric("loss", higher_is_better=False),
}
DEFAULT_METRIC = "auc_macro"

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]  # The parser offers these choices.


def check_metric(name: str) -> None:
    if name not in METRICS:
        raise InputError(f"--metric must be one of {', '.join(METRICS)}, not {name}")
