"""A whole dataset, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    """

    inputs: Array
    labels: Array
    class_names: list[str]
    splits: dict[str, Array] = field(default_factory=dict)
    groups: Array | None = None
    feature_names: list[str] | None = None
    files: list[str] | None = None
    pixel_ranges: dict[str, list[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "class_names", list(map(str, self.class_names)))
        count = len(self.class_names)
        for name in ("labels", "groups", "files"):
            if (column := getattr(self, name)) is not None and len(column) != len(self.inputs):
                raise ValueError(f"the data has {len(self.inputs)} inputs but {len(column)} {name}")
        if not len(self.labels):
            raise ValueError("the data has no samples")
        if count > MAX_CLASSES:
            raise ValueError(
                f"the data has {count} classes and the limit is {MAX_CLASSES}; "
                "check that the labels are classes, not measurements or ids"
            )
        if len(set(self.class_names)) < count:
            raise ValueError(f"class names must differ, but they are {self.class_names}")
        if not 0 <= self.labels.min() <= self.labels.max() < count:
            raise ValueError(
                f"labels must be 0 to {count - 1}, one for each class name, "
                f"but they are {self.labels.min()} to {self.labels.max()}"
            )


def consecutive_splits(sizes: Mapping[str, int]) -> dict[str, Array]:
    """Return the rows of splits that are stored one after another."""
    ends = np.cumsum(list(sizes.values()))
    return {name: np.arange(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def encode_labels(values: Array) -> tuple[Array, list[str]]:
    """Turn numbers or text into positions in the sorted class names, and those names."""
    if values.dtype.kind == "f":
        if not (np.isfinite(values) & (values == values.round())).all():
            raise ValueError("labels must be whole numbers or text, but some are fractions or NaN")
        values = values.astype(np.int64)
    elif values.dtype.kind in "SU":
        values = np.strings.strip(
            np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values
        )
    names, labels = np.unique(values, return_inverse=True)
    return labels, [str(name) for name in names]
