"""Scores a finished fit again from its predictions, which needs neither its model nor torch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qkzoo.analysis.decision import Decision
from qkzoo.analysis.formulas import class_rates
from qkzoo.analysis.metric_list import METRICS
from qkzoo.analysis.operating_point import OperatingPoint
from qkzoo.analysis.quick_metrics import confusion_matrix, defined, quick_metrics
from qkzoo.analysis.results import Predictions, Result
from qkzoo.analysis.study import Study
from qkzoo.errors import InputError


def with_every_metric(metrics: Mapping[str, Any], part: Predictions) -> dict[str, Any]:
    """Add the metrics that a split of format 1 lacks. Those that it has stay as they are."""
    if METRICS.keys() <= metrics.keys():
        return dict(metrics)
    entry = part.decision.entry(list(metrics["per_class"]))
    return {**quick_metrics(part.labels, part.logits, part.decision), **metrics, "decision": entry}


def decided_alike(study: Study) -> Study:
    """Give runs that were trained apart the class of interest and operating point that any has."""
    if len(study.models) < 2:
        return study
    fits = [model.fits[0] for model in study.models]
    named = {fit.decision.positive for fit in fits if fit.data.get("positive") is not None}
    points = {OperatingPoint.of_config(fit.config) for fit in fits} - {None}
    for key, values in (("data.positive", named), ("operating_point", points)):
        if len(values) > 1:
            raise InputError(
                f"the runs differ in {key}, so their scores do not compare; train them together "
                "with `qkzoo compare`, or report on each alone"
            )
    positive = next((fits[0].class_names[k] for k in named if k is not None), None)
    point = next(filter(None, (fit.config.get("operating_point") for fit in fits)), None)
    models, notes = [], list(study.notes)
    for model, first in zip(study.models, fits, strict=True):
        has_point = bool(first.config.get("operating_point"))
        if (named and first.decision.positive not in named) or (point and not has_point):
            model = replace(model, fits=[_decided_anew(f, positive, point) for f in model.fits])
            notes.append(
                f"{model.name} is scored anew from its stored predictions, with the others' "
                f"positive class{' and operating point' * bool(point)}"
            )
        models.append(model)
    return replace(study, models=models, notes=notes)


def _decided_anew(fit: Result, positive: str | None, operating_point: str | None) -> Result:
    """Return a fit as if its config had had these values of the two options."""
    names = fit.class_names
    options = fit.data | {"positive": positive}
    config = fit.config | {"data": fit.config["data"] | {"init_args": options}}
    config["operating_point"] = operating_point
    decision = Decision.named(names, positive)
    if point := OperatingPoint.of_config(config):
        if (val := fit.predictions.get("val")) is None:
            raise InputError(
                "a run without validation scores cannot take another's --operating_point; "
                "report on each alone"
            )
        point.require_samples(val.labels, decision.positive)
        decision = point.choose(val.labels, val.logits, decision.positive)
    predictions = {split: replace(p, decision=decision) for split, p in fit.predictions.items()}
    metrics = {split: _scored(fit.metrics[split], part) for split, part in predictions.items()}
    return replace(fit, config=config, metrics=metrics, predictions=predictions)


def _scored(metrics: Mapping[str, Any], part: Predictions) -> dict[str, Any]:
    """Replace all of a split's metrics that depend on the decision."""
    names = list(metrics["per_class"])
    confusion = confusion_matrix(part.labels, part.predicted, len(names))
    rates = class_rates(confusion.sum(1), confusion.sum(0), confusion.diagonal())
    per_class = {
        name: old | {score: defined(rates[score][k]) for score in old.keys() & rates.keys()}
        for k, (name, old) in enumerate(metrics["per_class"].items())
    }
    return {
        **metrics,
        **quick_metrics(part.labels, part.logits, part.decision),
        "per_class": per_class,
        "confusion_matrix": confusion.tolist(),
        "decision": part.decision.entry(names),
    }
