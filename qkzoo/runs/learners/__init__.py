"""Lightning models and scikit-learn estimators, behind one interface."""

from qkzoo.config import Config
from qkzoo.datamodules import KFoldDataModule
from qkzoo.references import resolve
from qkzoo.runs.learners.base import Learner, Setting
from qkzoo.runs.learners.estimators import EstimatorLearner
from qkzoo.runs.learners.networks import NetworkLearner
from qkzoo.zoo import Classifier

__all__ = ["Learner", "Setting", "is_network", "learner_for"]


def is_network(config: Config) -> bool:
    return issubclass(resolve(config["model"]["class_path"]), Classifier)


def learner_for(config: Config, data: KFoldDataModule) -> Learner:
    """Build a config's model, untrained. That seeds the process, so call it within ``isolated``."""
    return (NetworkLearner if is_network(config) else EstimatorLearner)(config, data)
