"""The models: one small class for each architecture, on one ``Classifier`` base."""

from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.hnn import HNNQCn
from qkzoo.zoo.loading import load
from qkzoo.zoo.loss import Loss

__all__ = ["Classifier", "HNNQCn", "Loss", "load"]
