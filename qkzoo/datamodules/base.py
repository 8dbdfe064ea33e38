"""The base of every dataset: folds, batches and augmentation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import platformdirs
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from qkzoo.analysis.results import DataRecord
from qkzoo.checkpoint import Provenance
from qkzoo.datamodules.augment import Augment
from qkzoo.datamodules.batches import Batch, Batches, as_float
from qkzoo.datamodules.copies import find_copies
from qkzoo.datamodules.encoding import encoded_inputs, encoding_summary, fitted_encoder
from qkzoo.datamodules.folds import Split, Splitter
from qkzoo.datamodules.readers.groups import read_groups
from qkzoo.datamodules.readers.inputs import Inputs, read_inputs
from qkzoo.datamodules.recognition import remember, sample_means
from qkzoo.datamodules.samples import Array, Samples, digest_of
from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.table import TableEncoder

_LISTED_CLASSES = 5  # in a summary
_LEAST = {"batch_size": 1, "min_batches": 1, "folds": 2, "repeats": 1, "split_seed": 0}
_TABLE_BATCHES = 8  # With fewer, a few hundred rows give a fit too few steps to converge.


@dataclass(kw_only=True, eq=False)
class KFoldDataModule(LightningDataModule, ABC):
    """A subclass is a dataclass that adds its own options and defines ``load``."""

    published: ClassVar[bool] = False  # A benchmark's own splits are kept, copies and all.

    root: str | None = None
    """The data folder. By default $QKZOO_DATA, or else the user's cache folder."""
    batch_size: int = 128
    """Samples in a batch, on each device."""
    min_batches: int | None = None
    """Shrink training batches, to no fewer than 8 samples, until an epoch has this many. By
    default 8 for a table, and otherwise 1."""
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
    """The share of the data held out for testing. 0 gives a final model, trained on all of it."""
    groups: str | None = None
    """A table of each sample's group, such as a patient. A group never parts between splits."""
    group: str | int | None = None
    """The column that holds the group."""
    encoding: str | None = None
    """That of its CSV files, such as cp1251, unless they are UTF-8, UTF-16 or cp1252."""
    group_copies: bool = True
    """Whether to keep a sample and its copies on one side of every split."""
    rename_classes: dict[str | int, str | int] | None = None
    """New names for the data's classes, such as {0: healthy, 1: disease}."""
    positive: str | int | bool | None = None
    """The class of interest, for sensitivity and the like. Of two, by default the second."""
    augment: Augment = field(default_factory=Augment)

    def __post_init__(self) -> None:
        super().__init__()
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"data.{name} must be at least {least}, not {value}")
        for name in ("val_fraction", "test_fraction"):
            if not 0 <= (value := getattr(self, name)) < 1:
                raise InputError(f"data.{name} must be between 0 and 1, not {value}")
        if self.val_fraction == 0 and self.test_fraction > 0:
            raise InputError(
                "data.val_fraction may be 0 only for a final model; "
                "set --data.val_fraction 0.15, or --data.test_fraction 0"
            )
        if self.fold is not None and not 0 <= self.fold < self.folds * self.repeats:
            raise InputError(
                f"data.fold must be 0 to {self.folds * self.repeats - 1}, not {self.fold}; "
                "set --data.folds for more"
            )
        self.seed = 0  # of the shuffling and the augmentation; a run sets it
        self.leaks: list[str] = []  # notices of likely ones; a run looks for them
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
        samples = _renamed(self.load(), self.rename_classes or {})
        groups = samples.groups
        if self.groups is not None:
            column = None if self.group is None else str(self.group)
            groups = read_groups(Path(self.groups), column, samples, self.encoding)
        if groups is None and self.group is not None:
            raise InputError(f"data.group is {self.group!r}, so give its table: --data.groups")
        is_benchmark = self.published and "test" in samples.splits
        copies = find_copies(samples) if self.group_copies and not is_benchmark else None
        groups = copies if groups is None else np.unique(groups, return_inverse=True)[1]
        return samples.with_same_inputs(groups=groups, copies=copies)

    @cached_property
    def split(self) -> Split:
        if list(self.samples.splits) == ["test"]:  # an outside set, for a trained model
            return Split.only("test", self.samples.splits["test"])
        splitter = Splitter(self.samples, self.split_seed, self.val_fraction, self.test_fraction)
        return splitter.single() if self.fold is None else splitter.fold(self.fold, self.folds)

    @cached_property
    def table_encoder(self) -> TableEncoder | None:
        """A table's encoder: fitted on the training part, unless a model has brought its own."""
        return fitted_encoder(self.samples, self.split.train)

    @cached_property
    def model_inputs(self) -> Array:
        """Every sample as batches hold it: a table's rows are encoded."""
        return encoded_inputs(self.samples, self.table_encoder, self.split.train)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of a sample in a batch. For a table it may differ between folds."""
        encoder = self.table_encoder
        return tuple(self.samples.inputs.shape[1:]) if encoder is None else (len(encoder.names),)

    @property
    def num_classes(self) -> int:
        return len(self.samples.class_names)

    @property
    def test_design(self) -> str:
        """How the folds' test parts relate: "rotating", "shared", or "disjoint" replicas.

        A final model's data has "none".
        """
        if self.test_fraction == 0:
            return "none"
        return "shared" if self.fold is None or "test" in self.samples.splits else "rotating"

    def describe(self) -> dict[str, Any]:
        """Return what a checkpoint records of its data."""
        encoder = self.table_encoder
        return {
            "class_names": self.samples.class_names,
            "feature_names": (encoder or self.samples).feature_names,
            "encoder": None if encoder is None else encoder.state(),
            "file_columns": self.samples.file_columns,
            "pixel_ranges": self.samples.pixel_ranges,
            "positive": self.positive,
            "data_fingerprint": self.fingerprint(),
            "split_fingerprint": self.fingerprint(inputs=False),
            "data_digest": self.samples.digest,
            "sample_means": sample_means(self.samples).tolist(),
            "seen": remember(self.samples, self.split),
        }

    def record(self) -> DataRecord:
        """Return what a result notes of its data."""
        groups = self.samples.groups
        return DataRecord(
            data_digest=self.samples.digest,
            data_fingerprint=digest_of(
                *vars(self.split).values(), start=self.samples.digest.encode()
            ),
            sampled_fingerprint=self.fingerprint(),
            class_names=list(self.samples.class_names),
            train_samples=len(self.split.train),
            test_split=self.test_design,
            test_groups=None if groups is None else groups[self.split.test].tolist(),
            dropped_copies=self.dropped_copies(),
            leaks=self.leaks,
        )

    def summary(self) -> str:
        """Say in a line what was read."""
        samples, shape = self.samples, " x ".join(map(str, self.samples.inputs.shape[1:]))
        source = f"{type(self).__name__} {getattr(self, 'path', None) or ''}".strip()
        kind = "features" if samples.inputs.ndim == 2 else "pixels"
        text = f"{source}: {len(samples.labels):,} samples of {shape} {kind}"
        text += f", in {self.num_classes} classes"
        if self.num_classes <= _LISTED_CLASSES:
            counts = zip(
                samples.class_names,
                np.bincount(samples.labels, minlength=self.num_classes),
                strict=True,
            )
            text += f" ({', '.join(f'{name!r}: {count:,}' for name, count in counts)})"
        if samples.groups is not None:
            text += f" and {samples.groups.max() + 1:,} groups (of subjects, or of copies)"
        if dropped := self.dropped_copies():
            text += f"; {dropped:,} copies of held-out samples are left out of training"
        return text + encoding_summary(samples)

    def dropped_copies(self) -> int:
        """Count the samples that are in no part, since a held-out sample is their copy."""
        if (copies := self.samples.copies) is None:
            return 0
        held_out = np.concatenate([self.split.val, self.split.test])
        dropped = np.isin(copies, copies[held_out])
        dropped[held_out] = dropped[self.split.train] = False
        return int(dropped.sum())

    def fingerprint(self, inputs: bool = True) -> str:
        """Digest the split, the labels and, if wanted, about a thousand evenly spaced inputs."""
        samples, split = self.samples, self.split
        spaced = samples.inputs[:: len(samples.inputs) // 1000 + 1]
        if samples.categories is not None:  # Stored fingerprints of tables are of float32.
            with np.errstate(over="ignore"):
                spaced = spaced.astype(np.float32)
        start = spaced.tobytes() if inputs else b""
        return digest_of(samples.labels, split.train, split.val, split.test, start=start)

    def class_counts(self) -> Tensor:
        labels = self.samples.labels[self.split.train]
        return torch.from_numpy(np.bincount(labels, minlength=self.num_classes))

    def training_inputs(self) -> Iterator[Tensor]:
        """Yield all training inputs in order, without augmentation, the same on every rank."""
        return (inputs for inputs, _ in self.labelled_batches("train"))

    def labelled_batches(self, part: str) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the "train" or the "val" part's inputs and labels, as ``training_inputs`` does."""
        rows = {"train": self.split.train, "val": self.split.val}[part]
        batches = Batches(self.model_inputs, self.samples.labels, rows, 256)
        return ((as_float(batch.inputs), batch.labels) for batch in batches)

    def use_features(self, model: Provenance) -> None:
        """Before loading, ask for a trained model's columns, if the data names its own."""

    def use_encoder(self, model: Provenance) -> None:
        """Encode as a trained model does, or not at all if it has no encoder."""
        self.table_encoder = TableEncoder.of(model.encoder)
        vars(self).pop("model_inputs", None)

    def use_classes(self, class_names: Sequence[str]) -> None:
        """Number the labels as a trained model does, matching its classes by name."""
        own, known = self.samples.class_names, {name: k for k, name in enumerate(class_names)}
        if unknown := [name for name in own if name not in known]:
            example = ", ".join(f"{name}: NAME" for name in unknown[:3])
            raise InputError(
                f"the data's classes {unknown} are not among the model's {list(class_names)}; "
                f"say which is which with --data.rename_classes '{{{example}}}'"
            )
        _ = self.split  # The split is drawn from the data's own numbering.
        labels = np.array([known[name] for name in own])[self.samples.labels]
        self.samples = self.samples.with_same_inputs(labels=labels, class_names=list(class_names))

    def read_inputs(self, path: Path, model: Provenance) -> Inputs:
        """Read new, unlabelled inputs for a trained model."""
        return read_inputs(path, model, encoding=self.encoding)

    def setup(self, stage: str) -> None:
        if self.trainer is not None:  # Ranks that each drew a seed would not share out one shuffle.
            self.seed = self.trainer.strategy.broadcast(self.seed)
            model = getattr(self.trainer.lightning_module, "provenance", None)
            if (
                isinstance(model, Provenance)
                and model.data_fingerprint
                and not self._encodes_as(model)
            ):
                self.use_encoder(model)

    def train_dataloader(self) -> Batches:
        batches = self._batches(self.split.train)
        fewest = self.min_batches or (1 if self.table_encoder is None else _TABLE_BATCHES)
        share = -(-len(batches.rows) // (fewest * batches.world_size))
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
        inputs, labels = self.model_inputs, self.samples.labels
        return Batches(inputs, labels, rows, self.batch_size, None, *self._rank())

    def _encodes_as(self, model: Provenance) -> bool:
        own = vars(self).get("table_encoder")
        return (
            own is not None and model.encoder is not None and own.scales is model.encoder["scales"]
        )

    def _rank(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _start_epoch(self) -> np.random.Generator:
        """Derive the epoch's randomness from the seed alone, so that a resumed run is exact."""
        epoch = self.trainer.current_epoch if self.trainer else 0
        self._random = np.random.default_rng([self.seed, epoch, 1 + self._rank()[0]])
        return np.random.default_rng([self.seed, epoch, 0])


def _renamed(samples: Samples, new_names: dict[str | int, str | int]) -> Samples:
    """Rename classes. They keep their order, and those that get one name become one class."""
    if not new_names:
        return samples
    by_name = {str(old): str(new) for old, new in new_names.items()}
    names = [by_name.get(name, name) for name in samples.class_names]
    classes = list(dict.fromkeys(names))
    labels = np.array([classes.index(name) for name in names])[samples.labels]
    return replace(samples, labels=labels, class_names=classes)
