"""Finds a column of times by which a table's rows are sorted."""

import re
import warnings
from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from qkzoo.datamodules.readers.cells import TextColumn
from qkzoo.datamodules.readers.columns import is_date
from qkzoo.datamodules.readers.sheet import Sheet

_TIME_WORDS = re.compile(r"(?<![a-z])((date)?time(stamp)?|date|^t$|^(day|week|year)$)(?![a-z])")
_FEWEST_STEPS = 20
_MOST_ROWS = 2000  # at even steps, whose dates are parsed


def is_time_name(name: str) -> bool:
    return bool(_TIME_WORDS.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def runs_one_way(times: Any) -> bool:
    """Whether some numbers, gaps aside, often rise and never fall; or the other way round."""
    steps = pd.Series(times).dropna().diff()
    fewer, more = sorted([(steps < 0).sum(), (steps > 0).sum()])
    return bool(not fewer and more >= _FEWEST_STEPS)


def find_clock(table: Sheet, used: Container[str]) -> str | None:
    """Return an unused column that is in order, and holds dates or is named like a time."""
    spaced = np.arange(len(table)) % (len(table) // _MOST_ROWS + 1) == 0
    for name, column in zip(table.header, table.columns, strict=True):
        if name in used:
            continue
        if not isinstance(column, TextColumn):
            readings = [np.asarray(column, np.float64)] if is_time_name(name) else []
        else:
            column = column.filter(spaced)
            readings = _as_times(pd.Series(column.strings()).take(column.codes), name)
        if any(map(runs_one_way, readings)):
            return name
    return None


def _as_times(cells: pd.Series, name: str) -> list[Any]:
    """Return each way to read the cells as numbers. A date may have its day or its month first."""
    if not any(map(is_date, cells[:10])):
        return [pd.to_numeric(cells, errors="coerce")] if is_time_name(name) else []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas remarks on the order that it took.
        dates = (pd.to_datetime(cells, "coerce", first, utc=True) for first in (False, True))
        return [each.rank() for each in dates]
