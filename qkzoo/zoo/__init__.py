"""The models: one small class for each architecture, on one ``Classifier`` base."""

from qkzoo.zoo.backbone import BackboneClassifier
from qkzoo.zoo.circuit import CircuitClassifier
from qkzoo.zoo.classifier import Classifier
from qkzoo.zoo.cnn import CKAN, CNN
from qkzoo.zoo.cnn_kan import CNNKAN
from qkzoo.zoo.fqkan import FQKAN
from qkzoo.zoo.hnn import HNNQCn
from qkzoo.zoo.hqkan import HQKAN
from qkzoo.zoo.kan import KANClassifier
from qkzoo.zoo.kan_steps import Prune, Shorten, Symbolic, ToCircuit
from qkzoo.zoo.loading import load
from qkzoo.zoo.loss import Loss
from qkzoo.zoo.qcnn import QCNN
from qkzoo.zoo.qkan import QKAN

__all__ = [
    "CKAN",
    "CNN",
    "CNNKAN",
    "FQKAN",
    "HQKAN",
    "QCNN",
    "QKAN",
    "BackboneClassifier",
    "CircuitClassifier",
    "Classifier",
    "HNNQCn",
    "KANClassifier",
    "Loss",
    "Prune",
    "Shorten",
    "Symbolic",
    "ToCircuit",
    "load",
]
