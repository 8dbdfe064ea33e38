"""A whole dataset, as arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qkzoo.datamodules.digests import (
    float32_merges,
    sample_digests,
    table_digests,
    text_digests,
)
from qkzoo.errors import InputError

Array = NDArray[Any]
MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Samples:
    """What a dataset's ``load`` returns.

    Args:
        inputs: (N, C, H, W) images, as uint8 or as floats in [0, 1]; or (N, F) float features.
        labels: (N,) positions in ``class_names``.
        splits: The rows of the dataset's own "train", "val" and "test" splits, where it has them.
        groups: (N,) values; samples with the same one never part between splits.
        files: Each sample's path, if it is a file of its own.
        pixel_ranges: The black and white of image files with more than 8 bits, by kind of number.
        copies: (N,) numbers that only the copies of one sample share. The base finds these.
        categories: Makes the samples a table's, which an encoder prepares for each model. For each
            column it holds None, or the categories that its inputs number from 0. NaN is a gap.
        dtypes: Each column's pandas type, if a caller's DataFrame is to be made again.
        file_columns: All columns of a table's file, features or not, in its order.
        sorted_by: A column of times in that file, if its rows follow one that is no feature.
    """

    inputs: Array
    labels: Array
    class_names: list[str]
    splits: dict[str, Array] = field(default_factory=dict)
    groups: Array | None = None
    feature_names: list[str] | None = None
    files: list[str] | None = None
    pixel_ranges: dict[str, list[float]] = field(default_factory=dict)
    copies: Array | None = None
    categories: list[list[str] | None] | None = None
    dtypes: list[str] | None = None
    file_columns: list[str] | None = None
    sorted_by: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "class_names", list(map(str, self.class_names)))
        count = len(self.class_names)
        for name in ("labels", "groups", "files"):
            if (column := getattr(self, name)) is not None and len(column) != len(self.inputs):
                raise InputError(f"the data has {len(self.inputs)} inputs but {len(column)} {name}")
        if not len(self.labels):
            raise InputError("the data has no samples")
        if count > MAX_CLASSES:
            raise InputError(
                f"the data has {count} classes and the limit is {MAX_CLASSES}; "
                "check that the labels are classes, not measurements or ids"
            )
        if len(set(self.class_names)) < count:
            raise InputError(f"class names must differ, but they are {self.class_names}")
        if not 0 <= self.labels.min() <= self.labels.max() < count:
            raise InputError(
                f"labels must be 0 to {count - 1}, one for each class name, "
                f"but they are {self.labels.min()} to {self.labels.max()}"
            )

    @cached_property
    def digests(self) -> Array:
        """(N,) digests of the inputs. Making them reads the whole dataset."""
        if self.categories is None:
            return sample_digests(self.inputs)
        return table_digests(self.inputs, self.categories, exact=float32_merges(self.inputs))

    @cached_property
    def digest(self) -> str:
        """A digest of everything that a result depends on: inputs, labels, groups and splits."""
        parts: list[Any] = [
            self.digests,
            self.labels,
            text_digests(self.class_names),
            self.inputs.shape,
        ]
        parts += [() if self.groups is None else self.groups]
        parts += [self.splits.get(name, ()) for name in ("train", "val", "test")]
        return digest_of(*parts)

    def with_same_inputs(self, **changes: Any) -> Self:
        """Return a changed copy, which need not digest the inputs again."""
        changed = replace(self, **changes)
        vars(changed)["digests"] = self.digests
        return changed


def digest_of(*parts: Any, start: bytes = b"") -> str:
    """Digest sequences of whole numbers. Stored runs hold the results, so they must not change."""
    digest = hashlib.sha256(start)
    for part in parts:
        digest.update(np.append(np.asarray(part, "<i8"), -1).astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def consecutive_splits(sizes: Mapping[str, int]) -> dict[str, Array]:
    """Return the rows of splits that are stored one after another."""
    ends = np.cumsum(list(sizes.values()))
    return {name: np.arange(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def encode_labels(values: Array) -> tuple[Array, list[str]]:
    """Turn numbers or text into positions in the sorted class names, and those names."""
    if values.dtype.kind == "f":
        if not (np.isfinite(values) & (values == values.round())).all():
            raise InputError("labels must be whole numbers or text, but some are fractions or NaN")
        values = values.astype(np.int64)
    elif values.dtype.kind in "SU":
        values = np.strings.strip(
            np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values
        )
    names, labels = np.unique(values, return_inverse=True)
    return labels, [str(name) for name in names]
