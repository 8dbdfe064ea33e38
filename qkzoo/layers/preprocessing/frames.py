"""Converts between DataFrames and raw rows, in which a category is a number."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qkzoo.errors import InputError

Categories = list[list[str] | None]  # for each column, its categories; None for numbers
_CACHED_VALUES = 2**16  # Columns become rows several times faster in blocks that fit the cache.
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def frame_rows(frame: pd.DataFrame) -> tuple[NDArray[np.float64], Categories]:
    """Return a frame's raw rows, and the sorted categories of each column that is not numbers."""
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"two columns are named {name!r}; give each a name of its own")
    columns = []
    categories: Categories = [None] * frame.shape[1]
    for k, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "cmM":
            raise InputError(
                f"the column {name!r} holds {column.dtype}; turn it into real numbers or drop it"
            )
        if pd.api.types.infer_dtype(column) in _NUMBERS:
            values = column.to_numpy(float, na_value=np.nan)
        else:
            values, categories[k] = _numbered(column)
        if (is_infinite := np.isinf(values)).any():
            raise InputError(
                f"sample {is_infinite.argmax()} has an infinite {name!r}; correct it or empty it"
            )
        columns.append(values)
    raw = np.empty(frame.shape)
    step = max(256, _CACHED_VALUES // max(1, len(columns)))
    for start in range(0, len(raw) if columns else 0, step):
        raw[start : start + step] = np.array([each[start : start + step] for each in columns]).T
    return raw, categories


def rows_frame(raw: NDArray[Any], categories: Categories, names: list[str]) -> pd.DataFrame:
    """Return raw rows as a frame of numbers and text. A category that is not listed is ""."""
    columns = (
        values if known is None else np.array([*known, np.nan, ""], object)[_codes(values, -2)]
        for values, known in zip(raw.T, categories, strict=True)
    )
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def as_types(frame: pd.DataFrame, dtypes: list[str]) -> pd.DataFrame:
    """Give columns their former types, by which a pipeline may pick them, if they still fit."""
    for name, dtype in zip(frame.columns, dtypes, strict=True):
        with suppress(ValueError, TypeError):  # New rows may have gaps among whole numbers.
            typed = frame[name].astype(dtype)
            if typed.dtype.kind not in "biu" or (typed == frame[name]).all():
                frame[name] = typed
    return frame


def renumbered(
    values: NDArray[Any], theirs: list[str] | None, ours: list[str] | None, name: str
) -> NDArray[Any]:
    """Turn a raw column that counts in ``theirs`` into one that counts in ``ours``."""
    if theirs is None:  # A file may hold only those categories that look like numbers.
        values, theirs = _numbered(pd.Series(values))
    if ours is not None:
        meanings = pd.Index(ours, dtype=object).get_indexer(pd.Index(theirs, dtype=object))
    else:
        meanings = pd.to_numeric(np.array(theirs, object), errors="coerce")
        if (is_text := np.isnan(meanings)).any():
            raise InputError(
                f"the model takes numbers in the column {name!r}, which holds "
                f"{theirs[is_text.argmax()]!r}; correct that cell or empty it"
            )
    return np.append(meanings, np.nan)[_codes(values)]


def _numbered(column: pd.Series) -> tuple[NDArray[np.float64], list[str]]:
    """Number a column's values in the order of their text, in which 7.0 and 7 are the same."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"the column {column.name!r} must hold numbers or text: {error}") from None
    if values.dtype == object and {"str", "fraction"} <= set(map(_kind, values)):
        text = next(value for value in values if isinstance(value, str))
        raise InputError(
            f"the column {column.name!r} mixes measurements with text, such as {text!r}; "
            "make that NaN, or make the column a pandas category"
        )
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values.tolist()]
    names, positions = np.unique(np.array(texts, object), return_inverse=True)
    return np.append(positions, np.nan)[codes], names.tolist()


def _kind(value: object) -> str:
    is_fraction = isinstance(value, float) and not value.is_integer()
    return "fraction" if is_fraction else type(value).__name__


def _codes(values: NDArray[Any], gap: int = -1) -> NDArray[np.int64]:
    return np.asarray(np.nan_to_num(values, nan=gap), np.int64)
