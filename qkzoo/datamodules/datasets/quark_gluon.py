"""EnergyFlow's quark and gluon jets (Komiske, Metodiev and Thaler 2019)."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from qkzoo.datamodules.datasets.jets import CHUNK, JetFile, Jets
from qkzoo.datamodules.datasets.kinematics import massless_momenta
from qkzoo.datamodules.readers.download import download
from qkzoo.datamodules.readers.npz import open_numpy, read_header
from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError

URL = "https://zenodo.org/records/3164691/files/QG_jets.npz"
MD5 = "f5d052f10a79c6e8b9382637aca0ef52"


@dataclass(kw_only=True, eq=False)
class QuarkGluon(Jets):
    """Quark jets against gluon jets: the first 100,000 of the Pythia sample."""

    class_names: ClassVar[list[str]] = ["gluon", "quark"]

    path: str | None = None
    """Another .npz file in the same format: X (jets, particles, pT y phi id) and y."""

    def files(self) -> dict[str, Path]:
        if self.path is not None:
            return {"train": Path(self.path)}
        return {"train": download(URL, self.folder / "quark_gluon" / "QG_jets.npz", MD5)}

    def open(self, path: Path) -> JetFile | None:
        if path.suffix.lower() != ".npz":
            return None
        with open_numpy(path) as archive:
            if "X" not in archive:
                return None
            with zipfile.ZipFile(path) as members, members.open("X.npy") as file:  # only its header
                shape, _ = read_header(file)
        return JetFile(shape[0], _chunks(path)) if len(shape) == 3 and shape[2] >= 3 else None


def _chunks(path: Path) -> Iterator[tuple[Array, Array]]:
    with open_numpy(path) as archive:
        particles = archive["X"]
        labels = archive["y"].ravel() if "y" in archive else np.full(len(particles), -1)
        if len(labels) != len(particles):
            raise InputError(f"it has {len(particles)} jets but {len(labels)} labels")
    for start in range(0, len(particles), CHUNK):
        yield massless_momenta(particles[start : start + CHUNK]), labels[start : start + CHUNK]
