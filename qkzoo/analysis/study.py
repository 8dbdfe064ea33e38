"""A study: models whose results pair up, fold by fold."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qkzoo.analysis.data_options import SERVING
from qkzoo.analysis.intervals import Interval, score_intervals
from qkzoo.analysis.metric_list import DEFAULT_METRIC, check_metric
from qkzoo.analysis.results import Result
from qkzoo.analysis.roc import Array
from qkzoo.errors import InputError

# The roles of the controls that see the whole input, and whose verdicts come first.
WHOLE_INPUT = LOGISTIC, RBF_SVM = "logistic regression", "RBF SVM"


@dataclass(frozen=True)
class Size:
    """How large a trained model is. A scikit-learn model has none of these."""

    parameters: int | None = None
    qubits: int | None = None
    gates: int | None = None
    backbones: int | None = None  # HNN-QCn's n
    trainable: int | None = None  # of the parameters; format 1 did not note it


@dataclass(frozen=True)
class RenderedExhibit:
    title: str
    text: str
    svg: bytes = b""  # empty if it has no figure
    pdf: bytes = b""


@dataclass(frozen=True)
class Description:
    """What a report shows of a trained model. None is what has not been worked out."""

    size: Size | None = None
    exhibits: dict[str, RenderedExhibit] | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """One row of a study: a config's results, in the order of their folds."""

    name: str
    fits: Sequence[Result]
    controls: dict[str, str] = field(default_factory=dict)  # each one's role, and its name
    is_control: bool = False
    description: Description = field(default_factory=Description)  # of the first fold's model

    @property
    def kind(self) -> str:
        return str(self.fits[0].config["model"]["class_path"]).rpartition(".")[2]

    @property
    def is_baseline(self) -> bool:
        """Whether it is fitted in one go, without epochs."""
        return "train_loss" not in self.fits[0].history and not self.size.parameters

    @property
    def size(self) -> Size:
        """That of the first fold's model. Pruning may leave the others a little different."""
        return self.description.size or Size()

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        """The 95% interval of each metric's mean on test."""
        return score_intervals(self.fits)

    def scores(self, metric: str, split: str = "test") -> Array:
        """Return each fold's score, or NaN where it is undefined."""
        return np.array([fit.metrics[split][metric] for fit in self.fits], dtype=float)


@dataclass(frozen=True)
class Study:
    """Models that were scored on the same folds of the same data."""

    models: Sequence[Model]
    metric: str = DEFAULT_METRIC
    notes: Sequence[str] = field(default_factory=list)  # what is missing, and why

    def __post_init__(self) -> None:
        check_metric(self.metric)
        for model in self.models:
            require_one_dataset(model.name, model.fits)
        for model in self.models[1:]:
            if reason := _mismatch(self.models[0], model):
                raise InputError(
                    f"cannot pair {self.models[0].name} with {model.name}: {reason}; "
                    "train them together with `qkzoo compare`, or report on each alone"
                )

    @property
    def subjects(self) -> list[Model]:
        """The models that were asked for, as opposed to their controls."""
        return [model for model in self.models if not model.is_control]

    @property
    def fits(self) -> Sequence[Result]:
        """One model's fits, which show the data and the folds of all."""
        return self.models[0].fits

    def controls(self, model: Model) -> dict[str, Model]:
        """Return a model's finished controls by their role, those on the whole input first."""
        named = {each.name: each for each in self.models}
        roles = sorted(model.controls, key=lambda role: role not in WHOLE_INPUT)
        return {role: named[name] for role in roles if (name := model.controls[role]) in named}

    def remarks(self) -> list[str]:
        """Return the notes, and what else a reader must know of the data."""
        dropped = max(fit.record.dropped_copies for fit in self.fits)
        copies = (
            f"Up to {dropped:,} copies of held-out samples were left out of each fit's training"
        )
        return [*self.fits[0].record.leaks, *self.notes, *[copies] * bool(dropped)]


def require_one_dataset(name: str, fits: Sequence[Result]) -> None:
    """Refuse to average fits on different data, whose configs may well be the same."""
    first = next((fit for fit in fits if fit.record.data_digest), fits[0])
    for fit in fits:
        if fit.record.conflicts_with(first.record, fit.position[0] == first.position[0]):
            raise InputError(
                f"the fits of {name} were not all trained on the same data, so they have no mean; "
                "train them again on one version of it"
            )


def slug(name: str) -> str:
    """Turn a name into that of a file, on any system."""
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:80].strip("-") or "model"


def unique(name: str, taken: Container[str], separator: str = " ") -> str:
    """Number a name that is taken."""
    count, result = 1, name
    while result in taken:
        count += 1
        result = f"{name}{separator}{count}"
    return result


def _mismatch(first: Model, second: Model) -> str | None:
    if len(first.fits) != len(second.fits):
        return f"they have {len(first.fits)} and {len(second.fits)} finished folds"
    for one, other in zip(first.fits, second.fits, strict=True):
        for model, fit in ((first, one), (second, other)):
            if fit.record.sampled_fingerprint is None:
                return f"{model.name} does not record its training data"
        if one.record.conflicts_with(other.record, True) or one.class_names != other.class_names:
            return data_difference(one.config["data"], other.config["data"])
    return None


def data_difference(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Say why two ``data`` sections gave different samples or folds, as far as they show it."""
    kinds = [section["class_path"].rpartition(".")[2] for section in (first, second)]
    if kinds[0] != kinds[1]:
        return f"their data is {kinds[0]} and {kinds[1]}"
    one, other = first.get("init_args", {}), second.get("init_args", {})
    for key in one:
        if key not in SERVING and one[key] != other.get(key):
            return f"their data.{key} is {one[key]} and {other.get(key)}"
    return "their data has the same settings, but not the same content"
