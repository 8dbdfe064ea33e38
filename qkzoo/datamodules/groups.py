"""Reads a table that gives each sample's group."""

from pathlib import Path

import numpy as np

from qkzoo.datamodules.columns import read_names
from qkzoo.datamodules.samples import Array, Samples
from qkzoo.datamodules.sheet import Sheet
from qkzoo.datamodules.tables import read_table


def read_groups(path: Path, column: str | None, samples: Samples) -> Array:
    """Return each sample's group.

    Lines follow the dataset's order, unless there is an ``index`` column. With a ``split`` column,
    order and indices count within each of the dataset's own splits.
    """
    table = read_table(path, column)
    groups = read_names(table, column or _group_column(table))
    count = len(samples.labels)
    if len(groups) != count:
        raise ValueError(
            f"{path} has {len(groups)} rows below its header, but the data has {count} samples; "
            "give a header and one row for each"
        )
    parts = {"the data": (np.arange(count), np.arange(count))}  # lines, and the rows they describe
    if samples.splits and table.find("split"):
        names = np.strings.lower(table.text("split"))
        parts = {n: (np.flatnonzero(names == n), rows) for n, rows in samples.splits.items()}
    index = read_names(table, "index") if table.find("index") else None
    ordered = np.empty_like(groups)
    for name, (lines, rows) in parts.items():
        if len(lines) != len(rows):
            raise ValueError(f"{path} has {len(lines)} rows in split {name}, but needs {len(rows)}")
        if index is not None:
            line_of = dict(zip(index[lines], lines, strict=True))
            if missing := [i for i in range(len(rows)) if str(i) not in line_of]:
                raise ValueError(f"{path} lacks index {missing[0]} of {name}; count samples from 0")
            lines = np.array([line_of[str(i)] for i in range(len(rows))])
        ordered[rows] = groups[lines]
    return ordered


def _group_column(table: Sheet) -> str:
    """The column ``group``; or the only other one; or the only id that repeats."""
    others = [name for name in table.header if name.casefold() not in ("", "split", "index")]
    ids = [
        name
        for name in others
        if name.casefold().endswith("id") and len(set(table.text(name))) < len(table)
    ]
    for candidates in ([name for name in others if name.casefold() == "group"], others, ids):
        if len(candidates) == 1:
            return candidates[0]
    raise ValueError(f"{table.path} has the columns {table.header}; choose one with --data.group")
