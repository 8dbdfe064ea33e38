"""A user's own samples, from a NumPy archive."""

from dataclasses import dataclass, replace
from pathlib import Path

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.encoding import numeric_columns
from qkzoo.datamodules.readers.inputs import Inputs, read_inputs
from qkzoo.datamodules.readers.npz import Channels, read_npz
from qkzoo.datamodules.samples import Samples


@dataclass(kw_only=True, eq=False)
class Arrays(KFoldDataModule):
    """Images or feature vectors from an .npz file."""

    path: str
    """A file with X and y, or with MedMNIST's keys: train_images, train_labels, and so on."""
    channels: Channels = "auto"
    """Whether images have their colour axis first or last."""

    def load(self) -> Samples:
        samples = read_npz(Path(self.path), self.folder, self.channels)
        return replace(samples, categories=numeric_columns(samples.inputs))

    def read_inputs(self, path: Path, model: Provenance) -> Inputs:
        return read_inputs(path, model, self.channels)
