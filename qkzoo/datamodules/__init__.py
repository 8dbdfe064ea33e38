"""The datasets: one short class for each, on one k-fold base."""

from qkzoo.datamodules.arrays import Arrays
from qkzoo.datamodules.augment import Augment
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.cifar10 import CIFAR10
from qkzoo.datamodules.digits import Digits
from qkzoo.datamodules.lfw import LFW
from qkzoo.datamodules.medmnist import MedMNIST
from qkzoo.datamodules.samples import Samples

__all__ = [
    "CIFAR10",
    "LFW",
    "Arrays",
    "Augment",
    "Digits",
    "KFoldDataModule",
    "MedMNIST",
    "Samples",
]
