"""scikit-learn's handwritten digits, which need no download."""

from dataclasses import dataclass

import numpy as np

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.samples import Samples, encode_labels


@dataclass(kw_only=True, eq=False)
class Digits(KFoldDataModule):
    """1,797 greyscale images of 8x8 pixels, in ten classes."""

    def load(self) -> Samples:
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = digits.images[:, None].astype(np.float32) / 16
        return Samples(images, *encode_labels(digits.target))
