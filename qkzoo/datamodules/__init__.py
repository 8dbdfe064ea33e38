"""The datasets: one short class for each, on one k-fold base."""

from qkzoo.datamodules.augment import Augment
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.datasets.arrays import Arrays
from qkzoo.datamodules.datasets.cifar10 import CIFAR10
from qkzoo.datamodules.datasets.digits import Digits
from qkzoo.datamodules.datasets.image_folder import ImageFolder
from qkzoo.datamodules.datasets.in_memory import InMemory
from qkzoo.datamodules.datasets.jets import Jets
from qkzoo.datamodules.datasets.lfw import LFW
from qkzoo.datamodules.datasets.medmnist import MedMNIST
from qkzoo.datamodules.datasets.quark_gluon import QuarkGluon
from qkzoo.datamodules.datasets.tabular import Table
from qkzoo.datamodules.datasets.top_tagging import TopTagging
from qkzoo.datamodules.datasets.vww import VWW
from qkzoo.datamodules.encoding import table_samples
from qkzoo.datamodules.samples import Samples

__all__ = [
    "CIFAR10",
    "LFW",
    "VWW",
    "Arrays",
    "Augment",
    "Digits",
    "ImageFolder",
    "InMemory",
    "Jets",
    "KFoldDataModule",
    "MedMNIST",
    "QuarkGluon",
    "Samples",
    "Table",
    "TopTagging",
    "table_samples",
]
