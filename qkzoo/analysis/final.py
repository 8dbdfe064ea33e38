"""What is said of a final model, which has no test scores."""

from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.results import Result
from qkzoo.analysis.tables import TextTable


def final_note(fit: Result) -> str:
    scores = (
        "Its validation samples guided the choices made in training, so their scores are too good."
        if fit.validated
        else "It was trained on every sample, so nothing was scored."
    )
    return (
        f"This final model has no test score. {scores} For how well it does on new samples, "
        "quote `qkzoo cv` or `qkzoo compare` with the same options."
    )


def validation_sheet(fit: Result) -> TextTable | None:
    if not fit.validated:
        return None
    values = {metric.label: fit.metrics["val"].get(name) for name, metric in METRICS.items()}
    rows = [[label, f"{value:.4f}"] for label, value in values.items() if value is not None]
    return TextTable(["metric", "on validation, not a test"], rows)
