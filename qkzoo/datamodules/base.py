"""The base of every dataset: folds, batches and augmentation."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.augment import Augment
from qkzoo.datamodules.batches import Batch, Batches, as_float
from qkzoo.datamodules.copies import find_copies
from qkzoo.datamodules.folds import Split, Splitter
from qkzoo.datamodules.groups import read_groups
from qkzoo.datamodules.inputs import Inputs, read_inputs
from qkzoo.datamodules.samples import Array, Samples

_LEAST = {"batch_size": 1, "min_batches": 1, "folds": 2, "repeats": 1, "split_seed": 0}


@dataclass(kw_only=True, eq=False)
class KFoldDataModule(LightningDataModule, ABC):
    """A subclass is a dataclass that adds its own options and defines ``load``."""

    root: str | None = None
    """The data folder. By default $QKZOO_DATA, or else the user's cache folder."""
    batch_size: int = 128
    """Samples in a batch, on each device."""
    min_batches: int = 1
    """Shrink training batches, to no fewer than 8 samples, until an epoch has this many."""
    folds: int = 5
    """The number of cross-validation folds."""
    repeats: int = 1
    """How many times the folds are drawn anew."""
    fold: int | None = None
    """The fold to use, from 0. Without one, the dataset's own splits or held-out ones."""
    split_seed: int = 0
    """The seed of the splits, which depend on no other."""
    val_fraction: float = 0.15
    """The share of the training part held out for validation, where that is needed."""
    test_fraction: float = 0.2
    """The share of the data held out for testing, where that is needed."""
    groups: str | None = None
    """A table of each sample's group, such as a patient. A group never parts between splits."""
    group: str | None = None
    """The column that holds the group."""
    group_copies: bool = True
    """Without groups or a test split, whether a sample and its copies form a group."""
    augment: Augment = field(default_factory=Augment)

    def __post_init__(self) -> None:
        super().__init__()
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) < least:
                raise ValueError(f"data.{name} must be at least {least}, not {value}")
        for name in ("val_fraction", "test_fraction"):
            if not 0 < (value := getattr(self, name)) < 1:
                raise ValueError(f"data.{name} must be between 0 and 1, not {value}")
        if self.fold is not None and not 0 <= self.fold < self.folds * self.repeats:
            raise ValueError(
                f"data.fold must be 0 to {self.folds * self.repeats - 1}, not {self.fold}; "
                "set --data.folds for more"
            )
        self.seed = 0  # of the shuffling and the augmentation; a run sets it
        self._random = np.random.default_rng(0)
        self.pixel_ranges: dict[str, list[float]] | None = None  # a trained model's, to read by

    @abstractmethod
    def load(self) -> Samples:
        """Read the whole dataset, downloading it into ``folder`` if it is missing."""

    @property
    def folder(self) -> Path:
        root = self.root or os.environ.get("QKZOO_DATA") or platformdirs.user_cache_dir("qkzoo")
        return Path(root).expanduser()

    @cached_property
    def samples(self) -> Samples:
        samples = self.load()
        groups = samples.groups
        if self.groups is not None:
            groups = read_groups(Path(self.groups), self.group, samples)
        if groups is None and self.group is not None:
            raise ValueError(f"data.group is {self.group!r}, so give its table: --data.groups")
        if groups is None and self.group_copies and "test" not in samples.splits:
            groups = find_copies(samples.inputs)
        if groups is None:
            return samples
        return replace(samples, groups=np.unique(groups, return_inverse=True)[1])

    @cached_property
    def split(self) -> Split:
        if list(self.samples.splits) == ["test"]:  # an outside set, for a trained model
            return Split.only("test", self.samples.splits["test"])
        splitter = Splitter(self.samples, self.split_seed, self.val_fraction, self.test_fraction)
        return splitter.single() if self.fold is None else splitter.fold(self.fold, self.folds)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.samples.inputs.shape[1:])

    @property
    def num_classes(self) -> int:
        return len(self.samples.class_names)

    @property
    def test_design(self) -> str:
        """How the folds' test parts relate: "rotating", "shared", or "disjoint" replicas."""
        return "shared" if self.fold is None or "test" in self.samples.splits else "rotating"

    def describe(self) -> dict[str, Any]:
        """Return what a checkpoint records of its data."""
        return {
            "class_names": self.samples.class_names,
            "feature_names": self.samples.feature_names,
            "pixel_ranges": self.samples.pixel_ranges,
            "data_fingerprint": self.fingerprint(),
            "split_fingerprint": self.fingerprint(inputs=False),
        }

    def summary(self) -> str:
        """Say in a line what was read."""
        samples, shape = self.samples, " x ".join(map(str, self.input_shape))
        source = f"{type(self).__name__} {getattr(self, 'path', None) or ''}".strip()
        kind = "features" if len(self.input_shape) == 1 else "pixels"
        text = f"{source}: {len(samples.labels):,} samples of {shape} {kind}"
        text += f", in {self.num_classes} classes"
        if samples.groups is None:
            return text
        return f"{text} and {samples.groups.max() + 1:,} groups (of subjects, or of copies)"

    def fingerprint(self, inputs: bool = True) -> str:
        """Digest the split, the labels and, if wanted, about a thousand evenly spaced inputs."""
        samples, split, digest = self.samples, self.split, hashlib.sha256()
        if inputs:
            digest.update(samples.inputs[:: len(samples.inputs) // 1000 + 1].tobytes())
        for part in (samples.labels, split.train, split.val, split.test):
            digest.update(np.append(part, -1).astype("<i8").tobytes())
        return digest.hexdigest()[:16]

    def class_counts(self) -> Tensor:
        labels = self.samples.labels[self.split.train]
        return torch.from_numpy(np.bincount(labels, minlength=self.num_classes))

    def training_inputs(self) -> Iterator[Tensor]:
        """Yield all training inputs in order, without augmentation, the same on every rank."""
        return (inputs for inputs, _ in self.labelled_batches("train"))

    def labelled_batches(self, part: str) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the "train" or the "val" part's inputs and labels, as ``training_inputs`` does."""
        rows = {"train": self.split.train, "val": self.split.val}[part]
        batches = Batches(self.samples.inputs, self.samples.labels, rows, 256)
        return ((as_float(batch.inputs), batch.labels) for batch in batches)

    def use_features(self, names: Sequence[str] | None) -> None:
        """Before loading, ask for a trained model's features, if the data names its own."""

    def use_whole(self, part: str) -> None:
        """Make all samples the "val" or the "test" part, for a model that trained on others."""
        self.split = Split.only(part, np.arange(len(self.samples.labels)))

    def use_classes(self, class_names: Sequence[str]) -> None:
        """Number the labels as a trained model does, matching its classes by name or number."""
        known = {str(label): label for label in range(len(class_names))}
        if set(self.samples.class_names) <= set(class_names):
            known = {name: label for label, name in enumerate(class_names)}
        elif any(name.isdigit() for name in class_names):
            known = {}  # A number would be ambiguous: a name, or a position?
        if not set(self.samples.class_names) <= set(known):
            raise ValueError(
                f"the data's classes {self.samples.class_names} are not among the model's "
                f"{list(class_names)}; use the data that it was trained for"
            )
        _ = self.split  # The split is drawn from the data's own numbering.
        labels = np.array([known[name] for name in self.samples.class_names])[self.samples.labels]
        self.samples = replace(self.samples, labels=labels, class_names=list(class_names))

    def read_inputs(self, path: Path, model: Provenance) -> Inputs:
        """Read new, unlabelled inputs for a trained model."""
        return read_inputs(path, model)

    def setup(self, stage: str) -> None:
        if self.trainer is not None:  # Ranks that each drew a seed would not share out one shuffle.
            self.seed = self.trainer.strategy.broadcast(self.seed)

    def train_dataloader(self) -> Batches:
        batches = self._batches(self.split.train)
        share = -(-len(batches.rows) // (self.min_batches * batches.world_size))
        size = min(self.batch_size, max(share, 8))
        return replace(batches, batch_size=size, shuffle=self._start_epoch)

    def val_dataloader(self) -> Batches:
        return self._batches(self.split.val)

    def test_dataloader(self) -> Batches:
        return self._batches(self.split.test)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        assert self.trainer is not None
        inputs = as_float(batch.inputs, self.trainer.lightning_module.dtype)  # type: ignore[arg-type]
        if self.trainer.training:
            inputs = self.augment(inputs, self._random)
        return batch._replace(inputs=inputs)

    def _batches(self, rows: Array) -> Batches:
        inputs, labels = self.samples.inputs, self.samples.labels
        return Batches(inputs, labels, rows, self.batch_size, None, *self._rank())

    def _rank(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _start_epoch(self) -> np.random.Generator:
        """Derive the epoch's randomness from the seed alone, so that a resumed run is exact."""
        epoch = self.trainer.current_epoch if self.trainer else 0
        self._random = np.random.default_rng([self.seed, epoch, 1 + self._rank()[0]])
        return np.random.default_rng([self.seed, epoch, 0])
