"""Samples that a caller in Python holds as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.encoding import numeric_columns, table_samples
from qkzoo.datamodules.readers.npz import Channels, as_inputs
from qkzoo.datamodules.samples import Array, Samples, encode_labels
from qkzoo.errors import InputError
from qkzoo.layers.preprocessing.frames import Categories, frame_rows


@dataclass(kw_only=True, eq=False)
class InMemory(KFoldDataModule):
    """Arrays that were given in Python. A checkpoint cannot find them again."""

    channels: Channels = "auto"
    """Whether images have their colour axis first or last."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.given: Samples | None = None

    def load(self) -> Samples:
        if self.given is None:
            raise InputError(
                "the model was trained on arrays in memory; name a file to use, with --data Table "
                "or Arrays and --data.path"
            )
        return self.given


def as_samples(X: Any, y: Any, groups: Any = None, channels: Channels = "auto") -> Samples:
    """Check arrays or pandas objects. Rows are paired by position, as in scikit-learn."""
    labels, class_names = encode_labels(_column(y, "y"))
    if len(class_names) < 2:
        raise InputError(f"y has only one class, {class_names[0]!r}; it needs two or more")
    grouped = None if groups is None else _column(groups, "groups")
    if isinstance(X, pd.DataFrame):
        samples = table_samples(X, labels, class_names, grouped)
        return replace(samples, dtypes=list(map(str, X.dtypes)))
    names = [str(name) for name in X.columns] if hasattr(X, "columns") else None
    inputs, categories = as_raw(X, channels)
    return Samples(
        inputs, labels, class_names, groups=grouped, feature_names=names, categories=categories
    )


def as_raw(X: Any, channels: Channels = "auto") -> tuple[Array, Categories | None]:
    """Return the ``inputs`` and the ``categories`` of ``Samples``."""
    if isinstance(X, pd.DataFrame):
        return frame_rows(X)
    values = np.asarray(X.toarray() if hasattr(X, "toarray") else X)  # A sparse matrix has that.
    if values.dtype == object and values.ndim == 2:  # such as a DataFrame's values
        return frame_rows(pd.DataFrame(values))
    inputs = as_inputs(values, channels)
    return inputs, numeric_columns(inputs)


def _column(values: Any, name: str) -> Array:
    column = np.asarray(values)
    if not column.size or column.shape not in ((column.size,), (column.size, 1)):
        raise InputError(f"{name} must hold one value for each sample, not shape {column.shape}")
    if (missing := pd.isna(column := column.ravel())).any():
        raise InputError(f"{name} is missing for sample {missing.argmax()}; fill it or drop it")
    return np.array(column.tolist()) if column.dtype == object else column
