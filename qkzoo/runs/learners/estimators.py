"""Fits a scikit-learn model: one of qkzoo's baselines, or any other classifier."""

import logging
import math
import time
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import seed_everything

from qkzoo.analysis.results import Features, Result
from qkzoo.analysis.scores import Scores
from qkzoo.baselines import Baseline, Given, Majority
from qkzoo.checkpoint import Provenance
from qkzoo.config import Config, build
from qkzoo.datamodules import KFoldDataModule
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError, checked_by_library
from qkzoo.references import resolve
from qkzoo.runs.learners.base import Learner, Setting
from qkzoo.runs.learners.pipelines import fills_gaps, wants_own_columns, with_scaling
from qkzoo.zoo.scikit import Predictor

_log = logging.getLogger(__name__)


class EstimatorLearner(Learner):
    def __init__(self, config: Config, data: KFoldDataModule) -> None:
        super().__init__(config, data := copy(data))  # Its encoded inputs go when it goes.
        section = config["model"]
        options = {**section.get("init_args", {}), **section.get("dict_kwargs", {})}
        model = resolve(section["class_path"])(**options)
        self.is_foreign = isinstance(model, Given) or not isinstance(model, Baseline)
        self.is_weighted = not isinstance(model, Majority)  # Weighted, it is no majority.
        self._features, self.estimator = Features(), model
        if isinstance(model, Baseline):
            self._features = Features(model.components, model.columns)
        self._columns = self._positions(self._features.columns)
        if isinstance(model, Baseline):
            if model.components and data.table_encoder:  # A fold may have fewer features.
                width = len(self._columns or data.table_encoder.names)
                model = replace(model, components=min(model.components, width))
            self.estimator = model.pipeline(data.seed, images=len(data.input_shape) > 1)

    def features(self) -> Features:
        return self._features

    def fit(self, setting: Setting) -> Result:
        if setting.start is not None:
            raise InputError("a scikit-learn model is trained from scratch; leave out --ckpt_path")
        seed_everything(self.data.seed, verbose=False)
        samples, rows, start = self.data.samples, self.data.split.train, time.perf_counter()
        estimator, encoder = _seeded(self.estimator, self.data.seed), self.data.table_encoder
        own_columns = False
        if self.is_foreign and encoder is not None:
            has_text = any(each is not None for each in encoder.categories)
            own_columns = self._features == Features() and wants_own_columns(estimator, has_text)
            estimator = estimator if own_columns else with_scaling(estimator)
        estimator = _with_probabilities(estimator)
        weights, argument = self._class_weights(), _weight_argument(estimator)
        # A model that takes no weights has its probabilities weighted instead, by Bayes' rule.
        priors = np.ones(self.data.num_classes) if weights is None or argument else weights
        names = (encoder or samples).feature_names if self.is_foreign else None
        predictor = Predictor(
            estimator,
            self._provenance(whole=setting.keeps_estimator),
            self._columns,
            names,
            priors.tolist(),
            own_columns,
            own_columns and fills_gaps(estimator),
            samples.dtypes,
        )
        labels = samples.labels[rows]
        if own_columns:
            inputs = predictor.features(samples.inputs[rows], samples.categories)
        else:
            inputs = predictor.chosen(self.data.model_inputs[rows])
        weighing = {argument: weights[labels]} if weights is not None and argument else {}
        with checked_by_library("model"):
            estimator.fit(inputs, labels, **weighing)
        epoch = {"epoch": 0, "seconds": round(time.perf_counter() - start, 4)}
        # Threads would add a forest's votes in any order.
        estimator.set_params(**dict.fromkeys(_parameters_named("n_jobs", estimator)))
        scores = {part: score_part(predictor, self.data, part) for part in self.held_out_parts()}
        importances = None if own_columns else self._importances(estimator)
        known = replace(predictor.provenance, threshold=self.decide(scores).threshold)
        predictor = replace(predictor, provenance=known)
        best = _checkpoint(predictor) if setting.keeps_estimator and setting.folder else None
        return self.result(scores, importances, epochs=[epoch], predictor=predictor, best=best)

    def _provenance(self, whole: bool) -> Provenance:
        """Only a checkpoint needs the whole of it, with a digest of every training sample."""
        data, encoder = self.data, self.data.table_encoder
        known = Provenance(self.config, list(data.input_shape), data.samples.class_names)
        if whole:
            return known.after_training_on(**data.describe())
        return replace(known, encoder=encoder.state() if encoder else None)

    def _positions(self, columns: list[int] | None) -> list[int] | None:
        """Find some columns among the features, of which a table's column has none or several."""
        if columns is None:
            return None
        width, encoder = math.prod(self.data.samples.inputs.shape[1:]), self.data.table_encoder
        if not (columns and 0 <= min(columns) <= max(columns) < width):
            raise InputError(f"model.columns must be some of 0 to {width - 1}, not {columns}")
        if encoder is None:
            return columns
        if not (found := np.flatnonzero(np.isin(encoder.sources, columns)).tolist()):
            raise InputError(f"model.columns {columns} are all constant; choose others")
        return list(found)

    def _class_weights(self) -> Array | None:
        """Scaled to a mean of 1 over the samples, so that a penalty keeps its strength."""
        counts = self.data.class_counts()
        weights = build(self.config, "loss").weights(counts)
        if weights is None or not self.is_weighted:
            return None
        return np.asarray((weights.double() * counts.sum() / (weights * counts).sum()).numpy())

    def _importances(self, estimator: Any) -> list[float] | None:
        """A forest's, unless steps before it may have made other features."""
        last = self.estimator if self.is_foreign else estimator[-1]
        values = getattr(last, "feature_importances_", None)
        return None if values is None or self._features != Features() else values.tolist()


def score_part(predictor: Predictor, data: KFoldDataModule, part: str) -> Scores:
    rows, samples = getattr(data.split, part), data.samples
    logits = torch.from_numpy(predictor(samples.inputs[rows], samples.categories))
    return Scores(logits, torch.from_numpy(samples.labels[rows]).long(), torch.from_numpy(rows))


def _checkpoint(predictor: Predictor) -> bytes | None:
    try:
        return predictor.checkpoint_file()
    except InputError as error:  # Its scores are still wanted.
        _log.info(f"This run has its scores but no best.ckpt, since {error}")
        return None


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
