"""The single-label 2D sets of MedMNIST (Yang et al. 2023)."""

from dataclasses import dataclass
from typing import Literal

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.readers.download import download
from qkzoo.datamodules.readers.npz import read_npz
from qkzoo.datamodules.samples import Samples
from qkzoo.errors import InputError


@dataclass(kw_only=True, eq=False)
class MedMNIST(KFoldDataModule):
    """Medical images, with their published splits."""

    published = True

    name: str = "dermamnist"
    """The set, such as dermamnist, breastmnist or pneumoniamnist."""
    size: Literal[28, 64, 128, 224] = 28
    """The images' side, in pixels."""

    def load(self) -> Samples:
        from medmnist import INFO

        sets = [n for n, info in INFO.items() if "url_224" in info and "label" not in info["task"]]
        if (name := self.name.lower()) not in sets:
            raise InputError(
                f"data.name {self.name!r} is not a single-label 2D MedMNIST set; "
                f"choose from {', '.join(sets)}"
            )
        info, suffix = INFO[name], "" if self.size == 28 else f"_{self.size}"
        path = self.folder / "medmnist" / f"{name}{suffix}.npz"
        download(info[f"url{suffix}"], path, info[f"MD5{suffix}"])
        return read_npz(path, self.folder, "last", list(info["label"].values()))
