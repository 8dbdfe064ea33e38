"""An RBF SVM whose time grows with the samples, and not with their square."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier


class LandmarkSVM(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A least-squares SVM on Nystrom's approximation of the kernel. It trains on every sample.

    Args:
        c: The inverse of the penalty's strength.
        landmarks: How many training samples span the kernel's features.
    """

    def __init__(self, c: float, landmarks: int, random_state: int) -> None:
        self.c = c
        self.landmarks = landmarks
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        gamma = 1 / (X.shape[1] * (float(np.var(X)) or 1))  # as in scikit-learn's own SVC
        count = min(self.landmarks, len(X))
        self.kernel_ = Nystroem(gamma=gamma, n_components=count, random_state=self.random_state)
        self.linear_ = CalibratedClassifierCV(RidgeClassifier(1 / self.c), cv=3, ensemble=False)
        self.linear_.fit(self.kernel_.fit_transform(X), y, sample_weight=sample_weight)
        self.classes_ = self.linear_.classes_
        return self

    def predict_proba(self, X: Any) -> Any:
        return self.linear_.predict_proba(self.kernel_.transform(X))
