"""Fits a scikit-learn model: one of qkzoo's baselines, or any other classifier."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import seed_everything

from qkzoo.analysis.results import Features, Result
from qkzoo.analysis.scores import Scores
from qkzoo.baselines import Baseline, Given, Majority
from qkzoo.config import Config, build
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.batches import as_float
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError, checked_by_library
from qkzoo.references import resolve
from qkzoo.runs.learners.base import Learner, Setting

_FLOOR = 1e-12  # A probability of 0 would make the loss infinite.


@dataclass(frozen=True)
class Predictor:
    """A scikit-learn model, with all that stands between it and a dataset's samples.

    Args:
        columns: The positions that it reads of the flattened inputs, if not all.
        names: The features', if it takes a DataFrame.
        priors: What to multiply each class's probability by.
    """

    estimator: Any
    columns: list[int] | None
    names: list[str] | None
    priors: Array

    def features(self, inputs: Array) -> Any:
        flat = as_float(torch.from_numpy(inputs.reshape(len(inputs), -1))).numpy()
        if self.columns is not None:
            return flat[:, self.columns]
        return pd.DataFrame(flat, columns=self.names) if self.names else flat

    def __call__(self, inputs: Array) -> Array:
        """Return the (samples, classes) logits of the fitted model."""
        known = self.estimator.predict_proba(self.features(inputs))
        if not np.isfinite(known).all():
            raise FloatingPointError("the model's probabilities are NaN; check its options")
        probabilities = np.zeros((len(inputs), len(self.priors)))
        probabilities[:, self.estimator.classes_] = known
        return np.asarray(np.log(probabilities.clip(min=_FLOOR) * self.priors))


class EstimatorLearner(Learner):
    def __init__(self, config: Config, data: KFoldDataModule) -> None:
        super().__init__(config, data)
        section = config["model"]
        options = {**section.get("init_args", {}), **section.get("dict_kwargs", {})}
        model = resolve(section["class_path"])(**options)
        self.is_foreign = isinstance(model, Given) or not isinstance(model, Baseline)
        self.is_weighted = not isinstance(model, Majority)  # Weighted, it is no majority.
        self._features, self.estimator = Features(), model
        if isinstance(model, Baseline):
            self._features = Features(model.components, model.columns)
            self.estimator = model.pipeline(data.seed, images=len(data.input_shape) > 1)
        width, columns = math.prod(data.input_shape), self._features.columns
        if columns is not None and not (columns and 0 <= min(columns) <= max(columns) < width):
            raise InputError(f"model.columns must be some of 0 to {width - 1}, not {columns}")

    def features(self) -> Features:
        return self._features

    def fit(self, setting: Setting) -> Result:
        seed_everything(self.data.seed, verbose=False)
        samples, rows, start = self.data.samples, self.data.split.train, time.perf_counter()
        estimator = _with_probabilities(_seeded(self.estimator, self.data.seed))
        weights, argument = self._class_weights(), _weight_argument(estimator)
        # A model that takes no weights has its probabilities weighted instead, by Bayes' rule.
        priors = np.ones(self.data.num_classes) if weights is None or argument else weights
        names = samples.feature_names if self.is_foreign else None  # for steps that pick by name
        predictor = Predictor(estimator, self._features.columns, names, priors)
        inputs, labels = predictor.features(samples.inputs[rows]), samples.labels[rows]
        weighing = {argument: weights[labels]} if weights is not None and argument else {}
        with checked_by_library("model"):
            estimator.fit(inputs, labels, **weighing)
        epoch = {"epoch": 0, "seconds": round(time.perf_counter() - start, 4)}
        # Threads would add a forest's votes in any order.
        estimator.set_params(**dict.fromkeys(_parameters_named("n_jobs", estimator)))
        scores = {part: self._scores(predictor, part) for part in self.held_out_parts()}
        importances = self._importances(estimator)
        return self.result(scores, importances, epochs=[epoch], predictor=predictor)

    def _class_weights(self) -> Array | None:
        """Scaled to a mean of 1 over the samples, so that a penalty keeps its strength."""
        counts = self.data.class_counts()
        weights = build(self.config, "loss").weights(counts)
        if weights is None or not self.is_weighted:
            return None
        return np.asarray((weights.double() * counts.sum() / (weights * counts).sum()).numpy())

    def _scores(self, predictor: Predictor, part: str) -> Scores:
        rows = getattr(self.data.split, part)
        logits = torch.from_numpy(predictor(self.data.samples.inputs[rows]))
        labels = torch.from_numpy(self.data.samples.labels[rows]).long()
        return Scores(logits, labels, torch.from_numpy(rows))

    def _importances(self, estimator: Any) -> list[float] | None:
        """A forest's, unless steps before it may have made other features."""
        last = estimator if self.is_foreign else estimator[-1]
        values = getattr(last, "feature_importances_", None)
        return None if values is None or self._features != Features() else values.tolist()


def _parameters_named(name: str, estimator: Any) -> dict[str, Any]:
    return {k: v for k, v in estimator.get_params().items() if k.rpartition("__")[2] == name}


def _seeded(estimator: Any, seed: int) -> Any:
    unset = [key for key, v in _parameters_named("random_state", estimator).items() if v is None]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def _with_probabilities(estimator: Any) -> Any:
    """Calibrate, within the training part, a classifier that gives only scores."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import Pipeline

    if hasattr(estimator, "predict_proba"):
        return estimator
    if not hasattr(estimator, "decision_function"):
        raise InputError(
            f"{type(estimator).__name__} gives neither probabilities nor scores; use a classifier"
        )
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return estimator.set_params(**{name: _with_probabilities(last)})
    return CalibratedClassifierCV(estimator, cv=3, ensemble=False)


def _weight_argument(estimator: Any) -> str | None:
    """Name the argument of ``fit`` that weighs the samples for the last step, if there is one."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
