"""The base of the jet datasets: cached features, a mass window, balancing and replicas."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from lightning.pytorch.utilities import rank_zero_warn
from tqdm import tqdm

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.datasets import kinematics
from qkzoo.datamodules.folds import Split, Splitter
from qkzoo.datamodules.readers.cache import cache_path, cached_array
from qkzoo.datamodules.readers.inputs import Inputs
from qkzoo.datamodules.readers.progress import is_quiet
from qkzoo.datamodules.samples import Array, Samples, consecutive_splits
from qkzoo.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHUNK = 10_000  # jets that are read at a time
MAX_CONSTITUENTS = 200


@dataclass(frozen=True)
class JetFile:
    """A file's number of jets, and its chunks of (jets, slots, 4) momenta and (jets,) labels.

    A file without labels gives -1 for each.
    """

    count: int
    chunks: Iterator[tuple[Array, Array]]


@dataclass(kw_only=True, eq=False)
class Jets(KFoldDataModule):
    """A subclass names its classes, background first, and finds and opens its files."""

    class_names: ClassVar[list[str]]

    mass_window: tuple[float, float] | None = None
    """Keep the jets whose mass lies between these, in GeV."""
    constituents: int = 10
    """How many leading constituents give their dR and relative pT."""
    balance: bool = True
    """Whether to undersample the larger class, in each of the dataset's own splits."""
    replicas: bool = False
    """Whether fold k is the k-th of `folds` disjoint replicas, which share no jet at all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.constituents <= MAX_CONSTITUENTS:
            raise InputError(
                f"data.constituents must be 0 to {MAX_CONSTITUENTS}, not {self.constituents}"
            )
        if self.mass_window is not None and not self.mass_window[0] < self.mass_window[1]:
            raise InputError(
                f"data.mass_window must be [low, high] or null, not {list(self.mass_window)}"
            )
        if self.replicas and self.repeats > 1:
            raise InputError(
                f"data.repeats is {self.repeats}, but repeated replicas would share jets; "
                "raise --data.folds instead"
            )

    @abstractmethod
    def files(self) -> dict[str, Path]:
        """Return each split's file, downloading it if it is missing; with no splits, "train"."""

    @abstractmethod
    def open(self, path: Path) -> JetFile | None:
        """Start reading a file, or return None if it is not in this dataset's format."""

    @cached_property
    def jets(self) -> dict[str, Array]:
        """Each split's selected jets, as records of ``kinematics.record_type``."""
        return {split: self._select(path) for split, path in self.files().items()}

    def load(self) -> Samples:
        parts = self.jets.values()
        sizes = {split: len(part) for split, part in self.jets.items()}
        return Samples(
            np.concatenate([kinematics.features(part) for part in parts]),
            np.concatenate([part["label"] for part in parts]).astype(np.int64),
            self.class_names,
            consecutive_splits(sizes) if len(sizes) > 1 else {},
            feature_names=kinematics.feature_names(self.constituents),
        )

    @cached_property
    def split(self) -> Split:
        if not self.replicas or self.test_fraction == 0:
            return super().split
        samples = self.samples
        own = samples.splits or {"train": np.arange(len(samples.labels))}
        replica = replace(samples, splits={name: self._replica(own[name]) for name in own})
        return Splitter(replica, self.split_seed, self.val_fraction, self.test_fraction).single()

    @property
    def test_design(self) -> str:
        return "disjoint" if self.replicas and self.fold is not None else super().test_design

    def plot(self, rows: Array) -> "Figure":
        """Draw some samples' jet mass, multiplicity and radial profile, by class."""
        from qkzoo.analysis.jet_shapes import plot_jet_shapes

        jets = np.concatenate(list(self.jets.values()))[rows]
        return plot_jet_shapes(jets, self.class_names, kinematics.RADIUS)

    def read_inputs(self, path: Path, model: Provenance) -> Inputs:
        """Read every jet of a file in the dataset's format, or else features that are ready."""
        if not path.is_file() or (file := self.open(path)) is None:
            return super().read_inputs(path, model)
        records = np.concatenate(list(self._describe(path, file)))
        if outside := np.count_nonzero(~self._in_window(records)):
            rank_zero_warn(f"{outside} jets lie outside the mass window that the model knows.")
        return kinematics.features(records), None

    def _select(self, path: Path) -> Array:
        if (file := self.open(path)) is None:
            raise InputError(f"{path} is not in the format of {type(self).__name__}; replace it")
        kind = kinematics.record_type(self.constituents)
        cache = cache_path(self.folder, [path], (type(self).__name__, str(kind)))
        chunks = (records.tobytes() for records in self._describe(path, file))
        records = cached_array(cache, (file.count,), kind, chunks)
        labels, inside = np.array(records["label"]), self._in_window(records)
        if not np.isin(labels, (0, 1)).all():
            raise InputError(f"{path} has jets without a label of 0 or 1; only predict takes those")
        members = [np.flatnonzero(inside & (labels == label)) for label in (0, 1)]
        for name, rows in zip(self.class_names, members, strict=True):
            if not len(rows):
                raise InputError(
                    f"{path} has no {name} jet with data.mass_window {self.mass_window}; "
                    "widen the window, or set it to null"
                )
        if self.balance:
            random, fewest = np.random.RandomState(self.split_seed), min(map(len, members))
            members = [random.permutation(rows)[:fewest] for rows in members]
        return np.asarray(records[np.sort(np.concatenate(members))])

    def _describe(self, path: Path, file: JetFile) -> Iterator[Array]:
        if not file.count:
            raise InputError(f"{path} holds no jets; replace it")
        done = 0
        with tqdm(
            desc=path.name, total=file.count, unit="jet", delay=2, leave=False, disable=is_quiet()
        ) as bar:
            for momenta, labels in file.chunks:
                if (bad := ~np.isfinite(momenta).all((1, 2))).any():
                    raise InputError(
                        f"{path}: jet {done + bad.argmax()} has a NaN or infinite momentum; "
                        "pad with zeros, or remove the jet"
                    )
                labels = np.select([labels == 0, labels == 1], [0, 1], -1)
                yield kinematics.describe_jets(momenta, labels, self.constituents)
                done += len(momenta)
                bar.update(len(momenta))

    def _in_window(self, records: Array) -> Array:
        low, high = self.mass_window or (-np.inf, np.inf)
        return np.asarray((low < records["mass"]) & (records["mass"] < high))

    def _replica(self, rows: Array) -> Array:
        """Deal each class's rows out to the replicas, and return this fold's hand."""
        random, labels = np.random.RandomState(self.split_seed), self.samples.labels[rows]
        decks = (random.permutation(rows[labels == label]) for label in (0, 1))
        return np.sort(np.concatenate([deck[self.fold or 0 :: self.folds] for deck in decks]))
