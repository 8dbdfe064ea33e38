"""Decides which of a table's columns are features, and reads its classes."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qkzoo.datamodules.readers.cells import GAPS, as_text_column, gaps_in, name_key
from qkzoo.datamodules.readers.sheet import Fault, Feature, Sheet, as_frame, listing
from qkzoo.errors import InputError

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|identifier)$|^id[\W_]|^(index|idx|row|#|unnamed: \d+)$"
    r"|^(patient|subject|participant|person|user|animal|donor|speaker|lesion|group|sample|case"
    r"|record|event|row|serial)[\W_]*(id|no\.?|nr\.?|number)?$)"
    r"|[a-z]I[Dd]$"
)
_FEWEST_ROWS = 20  # below this, a measurement may count upwards by chance
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Z][a-z]{2,8})[-/. ]\d{4}|\d\d?/\d\d?/\d\d)"
    r"([ T]\d.*)?"
)


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def read_features(
    table: Sheet, chosen: Sequence[str] | None, others: Sequence[str], categorical: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the features, and a phrase for each column that is left out unasked.

    Args:
        chosen: The features. By default all columns but the ``others``, ids, dates and empty ones.
        categorical: Columns that are categories whatever they hold.
    """
    excluded = {table.require(name) for name in others}
    if chosen is not None:
        table.require_apart(chosen)
        names = list(dict.fromkeys(map(table.require, chosen)))
        if both := excluded.intersection(names):
            raise InputError(
                f"data.features holds {both.pop()!r}, which is the target, the group or ignored; "
                "take it out"
            )
        return _require_some(table, table.frame(names, categorical)), []
    table = table.without_spacers()
    names = [name for name in table.header if name not in excluded]
    features, left_out = table.features(names, categorical), []
    vouched = set(map(table.require, categorical))
    for name in (name for name in names if name not in vouched):
        reason = _reason_against(table, name, features[name])
        if isinstance(reason, Fault):
            features[name] = reason
        elif reason:
            del features[name]
            left_out.append(f"{name!r} ({reason})" if name else "the row names")
    return _require_some(table, as_frame(features)), left_out


def labelled_rows(table: Sheet, target: str) -> tuple[Sheet, list[str]]:
    """Return the rows that have a class, and a phrase for any others."""
    if not (unlabelled := gaps_in(table.column(target))).any():
        return table, []
    if unlabelled.all():
        raise InputError(f"data.target {target!r} is empty in every row of {table.path}")
    column = as_text_column(table.column(target))
    cells = " or ".join(repr(c) if c else "empty" for c in column.strings() if c in GAPS)
    count, first = unlabelled.sum(), table.position(unlabelled.argmax())
    rows = first if count == 1 else f"{count:,} rows from {first} on"
    return table.filter(~unlabelled), [f"{rows} (the class is {cells})"]


def read_classes(table: Sheet, target: str) -> tuple[NDArray[Any], list[str]]:
    """Return each row's position in the sorted class names, and those names."""
    values, codes = _distinct_names(table, target)
    names, positions = np.unique(values, return_inverse=True)
    if all(re.fullmatch(r"-?\d+", name) for name in names):
        order = np.argsort([int(name) for name in names], kind="stable")
        names, positions = names[order], np.argsort(order)[positions]
    labels = positions[codes]
    classes: list[str] = names.tolist()
    if len(classes) < 2:
        raise InputError(f"data.target {target!r} is always {classes[0]!r}; it needs two classes")
    if len(classes) > max(10, len(table) / 2):
        raise InputError(
            f"data.target {target!r} has {len(classes)} values in {len(table)} rows; "
            "choose a column of classes, not of measurements or ids"
        )
    spellings: dict[str, str] = {}
    for label, (name, count) in enumerate(zip(classes, np.bincount(labels), strict=True)):
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"{table.path} has both the classes {other!r} and {name!r}; spell them alike, "
                "or apart"
            )
        if name_key(name) == name_key(target) and _repeats_header(table, labels == label):
            place = table.place(np.argmax(labels == label))
            raise InputError(f"{place} repeats the header; delete it")
        if count == 1:
            raise InputError(
                f"{table.place(np.argmax(labels == label))}: the class {name!r} has only this row; "
                "correct it or delete the row"
            )
    return labels, classes


def read_names(table: Sheet, column: str) -> NDArray[np.str_]:
    """Return a column of classes or groups as text, in which 7.0 and 7 are the same."""
    values, codes = _distinct_names(table, column)
    return values[codes]


def _distinct_names(table: Sheet, name: str) -> tuple[NDArray[np.str_], NDArray[np.int32]]:
    column = table.filled(name)
    values = column.strings()
    if all(re.fullmatch(r"-?\d+([.,]0+)?", value) for value in values):
        values = [re.sub(r"[.,]0+$", "", value) for value in values]
    elif table.numbered and all(re.fullmatch(r"-?\d\.\d+e\+0\d", value) for value in values):
        values = [f"{float(value):.15g}" for value in values]  # from numpy.savetxt
    return np.array(values, str), column.codes


def _repeats_header(table: Sheet, rows: NDArray[np.bool_]) -> bool:
    row = table.filter(np.arange(len(table)) == rows.argmax())
    cells = [as_text_column(column).strings()[0] for column in row.columns]
    return list(map(name_key, cells)) == list(map(name_key, table.header))


def _require_some(table: Sheet, frame: pd.DataFrame) -> pd.DataFrame:
    if not frame.shape[1]:
        raise InputError(
            f"{table.path} has no feature left among its columns {table.header}; "
            "name them with --data.features"
        )
    return frame


def _reason_against(table: Sheet, name: str, values: Feature | Fault) -> str | Fault | None:
    """Say why a column is no feature. It is a fault where only the user can tell what to do."""
    is_readable = not isinstance(values, Fault)
    if is_readable and pd.isna(values[:1])[0] and pd.isna(values).all():  # type: ignore[index]
        return "empty"
    ignore = f"leave it out with {listing('ignore', name)}"
    if not name:
        has_fractions = isinstance(values, np.ndarray) and (values % 1 > 0).any()
        if table.header[0] or has_fractions or table.repeats(name):
            cause = f"a column of {table.path} has no name, and does not hold unique row names"
            return Fault(name, "no name", f"{cause}; name it, or {ignore}")
        return "row names"
    if is_id_name(name) and table.repeats(name):
        # Leaving it out would let one subject into both training and test.
        return Fault(
            name,
            "an id that repeats",
            f"{name!r} in {table.path} looks like an id that repeats; make it the --data.group, so "
            "that its rows stay on one side of every split; or if it names no subject, keep it "
            f"with {listing('categorical', name)}, or {ignore}",
        )
    if is_id_name(name) or (isinstance(values, np.ndarray) and _numbers_the_rows(values)):
        return "an id"
    if isinstance(values, pd.Categorical):
        if all(map(is_date, values.categories)):
            return "dates"
        if len(values.categories) >= _FEWEST_ROWS and not table.repeats(name):
            return "text that never repeats"
    return None


def _numbers_the_rows(column: NDArray[np.float64]) -> bool:
    """Whether the values are whole, all different, and either in order or without gaps."""
    start = column[:_FEWEST_ROWS]  # enough to rule out most columns
    if len(set(start)) < _FEWEST_ROWS or (start % 1 != 0).any() or (column % 1 != 0).any():
        return False
    if (np.diff(column) > 0).all():
        return True
    return bool(np.ptp(column) == len(column) - 1 and len(np.unique(column)) == len(column))
