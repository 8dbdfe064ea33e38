"""Any model of the zoo as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin

from qkzoo.api.models import as_options
from qkzoo.config import Config


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        model: Any = "KANClassifier",
        config: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        self.model = model
        self.config = config
        self._arguments = arguments

    def options(self) -> Config:
        """Return all that it changes in its model's recipe, by dotted keys."""
        return as_options(self.config) | as_options(self._arguments, "model")
