"""scikit-learn baselines. They share the zoo's folds and metrics."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from qkzoo.errors import InputError
from qkzoo.references import resolve


@dataclass(kw_only=True)
class Baseline(ABC):
    """A subclass is a dataclass that adds its own options and defines ``estimator``."""

    components: int | None = None
    """Reduce the flattened inputs to this many principal components first."""
    columns: list[int] | None = None
    """Read only these columns of a table, or positions of the flattened inputs, counted from 0."""

    @abstractmethod
    def estimator(self, seed: int) -> Any:
        """Return an unfitted classifier that has ``predict_proba``."""

    def pipeline(self, seed: int, images: bool) -> Any:
        """Put the preprocessing in front. Pixels share one scale; other features get theirs."""
        from sklearn.decomposition import PCA
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        steps = [] if images else [StandardScaler()]
        if self.components is not None:
            steps.append(PCA(self.components, whiten=True, random_state=seed))
        return make_pipeline(*steps, self.estimator(seed))


@dataclass(kw_only=True)
class Majority(Baseline):
    """Gives every sample the training part's class shares, and so its commonest class."""

    def estimator(self, seed: int) -> Any:
        from sklearn.dummy import DummyClassifier

        return DummyClassifier()


@dataclass(kw_only=True)
class Logistic(Baseline):
    """Logistic regression."""

    c: float = 1.0
    """The inverse of the L2 penalty's strength."""

    def estimator(self, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=self.c, max_iter=1000)


@dataclass(kw_only=True)
class SVM(Baseline):
    """A support vector machine with an RBF kernel, calibrated within the training part."""

    c: float = 3.0
    """The inverse of the penalty's strength."""
    landmarks: int | None = None
    """For large data: approximate the kernel from this many training samples."""

    def estimator(self, seed: int) -> Any:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.svm import SVC

        from qkzoo.baselines.landmarks import LandmarkSVM

        if self.landmarks is None:
            return CalibratedClassifierCV(SVC(C=self.c), cv=3, ensemble=False)
        return LandmarkSVM(self.c, self.landmarks, seed)


@dataclass(kw_only=True)
class Forest(Baseline):
    """A random forest. The defaults are the jet-tagging paper's."""

    trees: int = 300
    max_depth: int | None = 35
    min_samples_split: int = 10
    min_samples_leaf: int = 5
    max_features: float = 0.35

    def estimator(self, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees,
            max_depth=self.max_depth,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
            max_features=self.max_features,
            n_jobs=-1,
            random_state=seed,
        )


@dataclass(kw_only=True)
class Given(Baseline):
    """A scikit-learn classifier or pipeline of your own."""

    path: str
    """The import path of the object, or of a function that returns it."""

    def estimator(self, seed: int) -> Any:
        from sklearn.base import clone

        found = resolve(self.path)
        found = found() if callable(found) and not hasattr(found, "fit") else found
        if not (hasattr(found, "fit") and hasattr(found, "get_params")):
            raise InputError(f"the model {self.path} is no scikit-learn classifier or pipeline")
        return clone(found)

    def pipeline(self, seed: int, images: bool) -> Any:
        return super().pipeline(seed, images) if self.components else self.estimator(seed)
