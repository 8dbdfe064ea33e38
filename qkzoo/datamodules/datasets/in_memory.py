"""Samples that a caller in Python holds as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qkzoo.datamodules.base import KFoldDataModule
from qkzoo.datamodules.readers.npz import Channels, as_inputs
from qkzoo.datamodules.samples import Array, Samples, encode_labels
from qkzoo.errors import InputError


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
    names = [str(name) for name in X.columns] if hasattr(X, "columns") else None
    grouped = None if groups is None else _column(groups, "groups")
    return Samples(
        as_inputs(as_numbers(X), channels), labels, class_names, groups=grouped, feature_names=names
    )


def as_numbers(X: Any) -> Array:
    import pandas as pd

    if isinstance(X, pd.DataFrame):
        if text := [name for name, kind in X.dtypes.items() if kind.kind not in "biuf"]:
            raise InputError(f"the columns {text} of X are not numbers; encode them or drop them")
        return np.asarray(X.to_numpy(float, na_value=np.nan))
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X)  # A sparse matrix has that.


def _column(values: Any, name: str) -> Array:
    import pandas as pd

    column = np.asarray(values)
    if not column.size or column.shape not in ((column.size,), (column.size, 1)):
        raise InputError(f"{name} must hold one value for each sample, not shape {column.shape}")
    if (missing := pd.isna(column := column.ravel())).any():
        raise InputError(f"{name} is missing for sample {missing.argmax()}; fill it or drop it")
    return np.array(column.tolist()) if column.dtype == object else column
