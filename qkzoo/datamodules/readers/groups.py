"""Reads a table that gives each sample's group."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qkzoo.datamodules.readers.cells import as_text_column
from qkzoo.datamodules.readers.columns import read_names
from qkzoo.datamodules.readers.images import as_text
from qkzoo.datamodules.readers.sheet import Sheet
from qkzoo.datamodules.readers.tables import read_table
from qkzoo.datamodules.samples import Array, Samples
from qkzoo.errors import InputError


def read_groups(
    path: Path, column: str | None, samples: Samples, encoding: str | None = None
) -> Array:
    """Return each sample's group.

    Samples that are files are found by name. For others, lines follow the dataset's order, unless
    there is an ``index`` column. With a ``split`` column, order and indices count within each of
    the dataset's own splits.
    """
    table = read_table(path, [column] if column else [], encoding=encoding)
    if samples.files is not None:
        naming, lines = _find_files(table, samples.files)
        return read_names(table, column or _group_column(table, naming))[lines]
    groups = read_names(table, column or _group_column(table))
    count = len(samples.labels)
    if len(groups) != count:
        raise InputError(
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
            raise InputError(f"{path} has {len(lines)} rows in split {name}, but needs {len(rows)}")
        if index is not None:
            line_of = dict(zip(index[lines], lines, strict=True))
            if missing := [i for i in range(len(rows)) if str(i) not in line_of]:
                raise InputError(f"{path} lacks index {missing[0]} of {name}; count samples from 0")
            lines = np.array([line_of[str(i)] for i in range(len(rows))])
        ordered[rows] = groups[lines]
    return ordered


def _find_files(table: Sheet, files: Sequence[str]) -> tuple[str, Array]:
    """Return the column that names the files, and each one's row.

    A name is the end of a file's path, with or without its suffix, and must fit only that file.
    """
    endings = [_endings(file) for file in files]
    fits = Counter(ending for each in endings for ending in each)
    matches, stems_only = {}, {}
    for name, column in zip(table.header, map(as_text_column, table.columns), strict=True):
        cells = column.values.take(column.codes).to_pylist()
        names = [as_text(cell).replace("\\", "/").removeprefix("./") for cell in cells]
        listed = Counter(names)
        rows = {cell: row for row, cell in enumerate(names) if fits[cell] == listed[cell] == 1}
        matches[name] = tuple(next((rows[e] for e in each if e in rows), -1) for each in endings)
        stems_only[name] = all(map(str.isdigit, rows))  # A count of the rows may pass for those.
    rank = {name: (lines.count(-1), stems_only[name]) for name, lines in matches.items()}
    naming = min(rank, key=rank.__getitem__)
    if -1 in matches[naming]:
        raise InputError(
            f"{table.path} needs exactly one row for {files[matches[naming].index(-1)]}; give it a "
            "column of the files' names, with their folders where two have the same name"
        )
    if rivals := [n for n in rank if rank[n] == rank[naming] and matches[n] != matches[naming]]:
        raise InputError(
            f"both {naming!r} and {rivals[0]!r} in {table.path} could name the files; "
            "delete one, or give the names their suffixes"
        )
    return naming, np.array(matches[naming])


def _endings(file: str) -> set[str]:
    paths = (Path(file).as_posix().split("/"), Path(file).with_suffix("").as_posix().split("/"))
    return {"/".join(parts[start:]) for parts in paths for start in range(len(parts))}


def _group_column(table: Sheet, naming: str = "") -> str:
    """The column ``group``; or the only other one; or the only id that repeats."""
    taken = ("", "split", "index", naming.casefold())
    others = [name for name in table.header if name.casefold() not in taken]
    ids = [name for name in others if name.casefold().endswith("id") and table.repeats(name)]
    for candidates in ([name for name in others if name.casefold() == "group"], others, ids):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"{table.path} has the columns {table.header}; choose one with --data.group")
