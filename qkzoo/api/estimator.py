"""Any model of the zoo as a scikit-learn classifier."""

import os
import pickle
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from qkzoo.api.data import given_data
from qkzoo.api.fitting import plan, train
from qkzoo.api.models import as_options
from qkzoo.api.saving import save_checkpoint
from qkzoo.config import Config
from qkzoo.config.parser import SECTIONS
from qkzoo.datamodules.datasets.in_memory import as_raw
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError, python_wording

_SEEDS = 2**32


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A model of the zoo, a recipe or a baseline, as a scikit-learn classifier.

    ``Estimator("QCNN", layers=4, config={"optimizer.lr": 0.05}).fit(X, y).predict_proba(X)``

    Args:
        model: A model's name or class, a recipe, a YAML file, or a scikit-learn classifier.
        config: Any other options by their dotted keys, such as ``{"optimizer.lr": 0.05}``.
        random_state: The seed of weights, shuffling and augmentation; or a NumPy generator, from
            which each fit draws one. None keeps the recipe's seed, which is 0 by default.
        arguments: The model's own. A key that starts with a section of a config, such as
            ``optimizer.lr`` or ``optimizer__lr``, sets that option instead.

    Attributes:
        classes_: The labels, sorted, in the order of ``predict_proba``'s columns.
        n_features_in_: The length of the second axis of X.
        feature_names_in_: The columns' names, if X was a DataFrame.
        module_: The trained torch model, in eval mode; None for a scikit-learn model.
        threshold_: The positive class's probability at the operating point, or None without one.
        formula_: The printed formula of a KAN with symbolic edges; else None.
        history_: A DataFrame with a row for each epoch of each stage.
        config_: The whole config that was trained, with its defaults and its seed.
    """

    def __init__(
        self,
        model: Any = "KANClassifier",
        config: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        **arguments: Any,
    ) -> None:
        self.model = model
        self.config = config
        self.random_state = random_state
        self._arguments = arguments

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._arguments}

    def set_params(self, **params: Any) -> Self:
        """Set anything that the constructor takes, whether it was given there or not."""
        named = {key: params.pop(key) for key in self._get_param_names() if key in params}
        super().set_params(**named)
        if isinstance(self.model, BaseEstimator):  # It has parameters of its own.
            nested = [key for key in params if key.startswith("model__")]
            super().set_params(**{key: params.pop(key) for key in nested})
        self._arguments = self._arguments | params
        return self

    def options(self) -> Config:
        """Return all that it changes in its model's recipe, by dotted keys."""
        arguments = {_dotted(key): value for key, value in self._arguments.items()}
        seed = {} if self.random_state is None else {"seed_everything": _seed(self.random_state)}
        return as_options(self.config) | as_options(arguments) | seed

    @python_wording()
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on all samples but a validation part, and keep the epoch that is best on that.

        Args:
            X: A DataFrame or a (samples, features) array, which may hold text and gaps; or an array
                of images.
            y: Each sample's class, as text or whole numbers.
            groups: Each sample's group, such as a patient. A group never parts between training
                and validation.
        """
        self.__dict__.pop("_trained", None)  # A fit that fails must not leave the one before it.
        X, y = validate_data(self, _checked(X), y, skip_check_array=True)
        y, options = column_or_1d(y, warn=True), self.options()
        if not pd.isna(y).any():  # Our own message says which label is missing.
            check_classification_targets(y)
        task = plan(self.model, options, given_data(X, y, groups, None, options))
        samples = task.last_stage.data.samples
        classes, first_rows = np.unique(y, return_index=True)
        if len(classes) != len(samples.class_names):
            raise InputError(
                f"y's labels {classes.tolist()} would be the classes {samples.class_names}; "
                "give each class one label, with no spaces around it"
            )
        self._trained = train(task)
        self._output_of_class = samples.labels[first_rows]
        self.classes_ = classes
        self.module_ = self._trained.module
        self.formula_ = self._trained.result.formula
        self.history_ = self._trained.result.history
        self.config_ = task.config
        self.threshold_ = self._trained.result.decision.probability
        return self

    @python_wording()
    def predict_proba(self, X: Any) -> Array:
        """Return (samples, classes) probabilities, in the order of ``classes_``."""
        return np.asarray(softmax(self._logits(X)[:, self._output_of_class], axis=1))

    @python_wording()
    def predict(self, X: Any) -> Array:
        """Return each sample's label: the most probable one, or else by the operating point."""
        logits, decision = self._logits(X), self._trained.result.decision
        if decision.threshold is None:
            return np.asarray(self.classes_[logits[:, self._output_of_class].argmax(1)])
        label_of_output = self.classes_[np.argsort(self._output_of_class)]
        return np.asarray(label_of_output[decision.predict(logits)])

    @python_wording()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the checkpoint that the command line and ``qkzoo.load`` read.

        It replaces an earlier checkpoint, but no other file.
        """
        check_is_fitted(self)
        save_checkpoint(self._trained, Path(path).expanduser())

    def _logits(self, X: Any) -> Array:
        """Return them in the model's order of the classes."""
        check_is_fitted(self)
        X = validate_data(self, _checked(X), reset=False, skip_check_array=True)
        return self._trained.logits(*as_raw(X, self.config_["data"]["init_args"]["channels"]))

    def __sklearn_is_fitted__(self) -> bool:
        return "_trained" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> bytes:
        """cloudpickle also carries a lambda, or a notebook's function, among the arguments."""
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


def _dotted(key: str) -> str:
    key = key.replace("__", ".").removeprefix("config.")
    return key if key.partition(".")[0] in SECTIONS else f"model.{key}"


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    if not (isinstance(random_state, Integral) and 0 <= int(random_state) < _SEEDS):
        raise InputError(
            f"random_state must be a whole number from 0 to {_SEEDS - 1}, a NumPy generator or "
            f"None, not {random_state!r}"
        )
    return int(random_state)


def _checked(X: Any) -> Any:
    """Refuse what scikit-learn refuses, in its words. A DataFrame is checked column by column."""
    if isinstance(X, pd.DataFrame):
        return X
    return check_array(
        X, dtype=None, accept_sparse=True, allow_nd=True, ensure_all_finite=False, input_name="X"
    )
