"""The datasets: one short class for each, on one k-fold base."""

from qkzoo.datamodules.arrays import Arrays
from qkzoo.datamodules.augment import Augment
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.cifar10 import CIFAR10
from qkzoo.datamodules.digits import Digits
from qkzoo.datamodules.image_folder import ImageFolder
from qkzoo.datamodules.in_memory import InMemory
from qkzoo.datamodules.jets import Jets
from qkzoo.datamodules.lfw import LFW
from qkzoo.datamodules.medmnist import MedMNIST
from qkzoo.datamodules.quark_gluon import QuarkGluon
from qkzoo.datamodules.samples import Samples
from qkzoo.datamodules.tabular import Table
from qkzoo.datamodules.top_tagging import TopTagging
from qkzoo.datamodules.vww import VWW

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
]
