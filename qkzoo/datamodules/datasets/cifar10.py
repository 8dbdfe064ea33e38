"""CIFAR-10 (Krizhevsky 2009), through torchvision."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.readers.download import download, unpack
from qkzoo.datamodules.samples import Samples, consecutive_splits
from qkzoo.errors import InputError


@dataclass(kw_only=True, eq=False)
class CIFAR10(KFoldDataModule):
    """60,000 colour images of 32x32 pixels, in ten classes, with the published test split."""

    published = True

    def load(self) -> Samples:
        from torchvision import datasets

        official = datasets.CIFAR10

        class Unchecked(official):  # type: ignore[misc, valid-type]
            """Uses the files that are there as they are, whatever their checksums."""

            meta: Any = {**official.meta, "md5": None}  # noqa: RUF012

            def _check_integrity(self) -> bool:
                return True

        batches = self.folder / official.base_folder
        if not batches.exists():
            unpack(
                download(official.url, self.folder / official.filename, official.tgz_md5), batches
            )
        try:
            train, test = Unchecked(self.folder, train=True), Unchecked(self.folder, train=False)
        except (pickle.UnpicklingError, EOFError, OSError, LookupError, RuntimeError) as error:
            raise InputError(
                f"{batches} is corrupt or incomplete ({error}); delete it to unpack it again"
            ) from error
        return Samples(
            np.concatenate([part.data.transpose(0, 3, 1, 2) for part in (train, test)]),
            np.array(train.targets + test.targets),
            list(train.classes),
            consecutive_splits({"train": len(train), "test": len(test)}),
        )
