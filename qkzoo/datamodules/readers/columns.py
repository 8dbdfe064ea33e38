"""Decides which of a table's columns are features, and reads its classes."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkzoo.datamodules.readers.sheet import TEXT, Fault, Sheet, refuse
from qkzoo.errors import InputError

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|identifier)$|^id[\W_]|^(index|idx|row|#|unnamed: \d+)$"
    r"|^(patient|subject|participant|person|user|animal|donor|speaker|lesion|group|sample|case"
    r"|record|event|row|serial)[\W_]*(id|no\.?|nr\.?|number)?$)"
    r"|[a-z]I[Dd]$"
)
_FEWEST_ROWS = 20  # below this, a measurement may count upwards by chance


def read_features(
    table: Sheet, chosen: Sequence[str] | None, others: Sequence[str]
) -> tuple[NDArray[np.float32], list[str]]:
    """Return the features and their names: the ``chosen`` columns, or all but the ``others``."""
    excluded = {table.require(name) for name in others}
    names = [name for name in table.header if name not in excluded]
    if chosen is not None:
        table.require_apart(chosen)
        names = list(dict.fromkeys(map(table.require, chosen)))
        if both := excluded.intersection(names):
            raise InputError(
                f"data.features holds {both.pop()!r}, which is the target, the group or ignored; "
                "take it out"
            )
    if not names:
        raise InputError(f"{table.path} has no feature left; its columns are {table.header}")
    values = table.parse(names)
    refuse(
        [
            _fault(table, n, column, chosen is not None)
            for n, column in zip(names, values, strict=True)
        ]
    )
    return values.T.astype(np.float32, "C"), names


def read_classes(table: Sheet, target: str) -> tuple[NDArray[Any], list[str]]:
    """Return each row's position in the sorted class names, and those names."""
    values = read_names(table, target)
    names, first, labels, counts = np.unique(values, True, True, True)
    if all(re.fullmatch(r"-?\d+", name) for name in names):
        order = np.argsort([int(name) for name in names], kind="stable")
        names, first, counts = names[order], first[order], counts[order]
        labels = np.argsort(order)[labels]
    classes: list[str] = names.tolist()
    if len(classes) < 2:
        raise InputError(f"data.target {target!r} is always {classes[0]!r}; it needs two classes")
    if len(classes) > max(10, len(values) / 2):
        raise InputError(
            f"data.target {target!r} has {len(classes)} values in {len(values)} rows; "
            "choose a column of classes, not of measurements or ids"
        )
    spellings: dict[str, str] = {}
    for name, row, count in zip(classes, first, counts, strict=True):
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"{table.path} has both the classes {other!r} and {name!r}; spell them alike, "
                "or apart"
            )
        if count == 1 or name.casefold() in ("nan", "n/a", "#n/a", "null", "?"):
            raise InputError(
                f"{table.place(row)}: the class {name!r} "
                f"{'has only this row' if count == 1 else 'stands for a missing label'}; "
                "correct it or delete the row"
            )
    return labels, classes


def read_names(table: Sheet, column: str) -> NDArray[np.str_]:
    """Return a column of classes or groups as text, in which 7.0 and 7 are the same."""
    values, positions = np.unique(table.text(column), return_inverse=True)
    if all(re.fullmatch(r"-?\d+([.,]0+)?", value) for value in values):
        values = np.array([re.sub(r"[.,]0+$", "", value) for value in values])
    return values[positions]


def _fault(table: Sheet, name: str, values: NDArray[np.float64], vouched: bool) -> Fault | None:
    ignore = (
        f"leave it out with --data.ignore {shlex.quote(json.dumps([name], ensure_ascii=False))}"
    )
    group = "make it the --data.group, so that its rows stay on one side of every split"
    if not name:
        place = f"column {table.header.index('') + 1} of {table.path}"
        cause = f"{place} has no name, as a row index has none"
        return Fault(name, "no name", f"{cause}; name it, or {ignore}")
    if not vouched and (_ID_NAME.search(name) or _numbers_the_rows(values)):
        # Leaving out an id that repeats would let one subject into training and test.
        kind, remedy = ("an id that repeats", group) if table.repeats(name) else ("an id", ignore)
        cause = f"{name!r} in {table.path} looks like {kind}"
        return Fault(name, kind, f"{cause}; {remedy}; or list it among the --data.features")
    fault = table.fault(name, values, f", or {ignore}")
    if fault and fault.kind == TEXT and table.repeats(name):
        return replace(fault, message=f"{fault.message}; but if it names a subject, {group}")
    return fault


def _numbers_the_rows(column: NDArray[np.float64]) -> bool:
    """Whether the values are whole, all different, and either in order or without gaps."""
    if len(column) < _FEWEST_ROWS or (column != np.floor(column)).any():
        return False
    return bool((np.diff(column) > 0).all() or (np.diff(np.sort(column)) == 1).all())
