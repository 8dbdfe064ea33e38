"""Finds the table in a CSV, Parquet or Excel file, as people save them."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qkzoo.datamodules.readers.origin import raised_within
from qkzoo.datamodules.readers.sheet import Column, Sheet, name_key, tidy_name
from qkzoo.errors import InputError

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *WORKBOOKS)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 50, 2**15
_ROWS_AT_ONCE = 256  # as Python's own strings, which take several times the room of Arrow's
_ROW = pa.large_list(pa.large_string())


def read_table(
    path: Path, column: str | None = None, sheet: str | None = None, encoding: str | None = None
) -> Sheet:
    """Read a CSV, TSV, Parquet or Excel file, without its empty rows and any title.

    Args:
        path: The file.
        column: A column that the table is known to have, which tells the header from a title.
        sheet: A workbook's sheet. It may be left out if only one can be meant.
        encoding: A text file's, unless it is UTF-8, UTF-16 or Windows' cp1252.
    """
    if not path.is_file():
        raise FileNotFoundError(f"there is no table at {path}; give a CSV, Parquet or xlsx file")
    suffix, delimiter = path.suffix.lower(), None
    try:
        if suffix in PARQUET:
            return _read_parquet(path)
        if suffix in WORKBOOKS:
            grids = _read_workbook(path, sheet)
        else:
            grid, delimiter = _read_text(path, encoding)
            grids = {"": grid}
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own errors, with no common base.
        is_the_files = isinstance(error, InputError | UnicodeError | csv.Error | pa.ArrowException)
        if not (is_the_files or raised_within(error, "chardet", "clevercsv", "pandas")):
            raise
        raise InputError(
            f"{path} cannot be read as a table ({str(error).strip()[:200]}); "
            "save it again as CSV, Parquet or xlsx"
        ) from error
    sheets = {name: _below_header(path, grid, column, delimiter) for name, grid in grids.items()}
    tables = {name: each for name, each in sheets.items() if each is not None}
    if not tables:
        raise InputError(f"{path} holds no table; it needs a header, and rows below it")
    tables = {name: t for name, t in tables.items() if column and t.find(column)} or tables
    if len(tables) > 1 and (column is None or next(iter(tables.values())).find(column)):
        raise InputError(
            f"{path} has tables on the sheets {list(tables)}; "
            "keep one, or for a Table's own file choose it with --data.sheet"
        )
    return next(iter(tables.values()))


def _read_text(path: Path, encoding: str | None) -> tuple[pa.Array, str]:
    """Return a file's rows and its delimiter."""
    import chardet
    import clevercsv

    if encoding is None:
        content = path.read_bytes()
        found = chardet.detect(content, max_bytes=sys.maxsize, include_encodings=_ENCODINGS)
        encoding = found["encoding"]
    with path.open(encoding=encoding) as file:
        start = [file.readline(), *file.readlines(_SNIFFED_CHARACTERS)]
        sample = "".join(start[:_SNIFFED_LINES])
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
        delimiter = (dialect and dialect.delimiter) or ","
        csv.field_size_limit(2**31 - 1)
        rows = csv.reader(chain(start, file, "\n"), delimiter=delimiter, skipinitialspace=True)
        grid = _grid(rows)
    if grid[-1].as_py():  # That line end was no row of its own.
        raise InputError(f"the quote that opens on line {len(grid)} is never closed")
    return grid, delimiter


def _read_workbook(path: Path, sheet: str | None) -> dict[str, pa.Array]:
    import pandas as pd

    as_text = {"header": None, "dtype": str, "keep_default_na": False}
    frames = pd.read_excel(path, sheet and [sheet], engine="calamine", **as_text)
    return {name: _grid(frame.fillna("").to_numpy().tolist()) for name, frame in frames.items()}


def _read_parquet(path: Path) -> Sheet:
    import pandas as pd

    if not len(frame := pd.read_parquet(path)):
        raise InputError("it has no rows")
    frame = frame.reset_index(drop=frame.index.names == [None]).dropna(how="all")
    typed = (c if c.dtype.kind in "biuf" else c.astype("string") for _, c in frame.items())
    arrays = (pa.chunked_array(pa.array(column)).combine_chunks() for column in typed)
    columns = [each if pa.types.is_primitive(each.type) else _trimmed(each) for each in arrays]
    return Sheet(path, list(map(tidy_name, frame.columns)), columns, frame.index.to_numpy() + 1)


def _grid(rows: Iterable[Sequence[str]]) -> pa.Array:
    """Hold rows of text, which may differ in length, as one array of lists."""
    rest: Iterator[Sequence[str]] = iter(rows)
    parts = [pa.array([], _ROW)]
    while part := list(islice(rest, _ROWS_AT_ONCE)):
        parts.append(pa.array(part, _ROW))
    return pa.concat_arrays(parts)


def _below_header(
    path: Path, grid: pa.Array, column: str | None, delimiter: str | None
) -> Sheet | None:
    cells, starts = _trimmed(grid.values), grid.offsets.to_numpy()
    written = np.flatnonzero(cells.is_valid())
    row_of = np.repeat(np.arange(len(grid)), np.diff(starts))[written]
    column_of = written - starts[row_of]
    rows = np.flatnonzero(np.bincount(row_of))
    if len(rows) < 2:
        return None

    # The header is the first row that is as full as most, but for a corner left empty.
    filled = np.bincount(row_of, column_of > column_of.min())[rows].astype(int)
    usual = filled.max() - np.bincount(filled)[::-1].argmax()
    top = sorted(range(min(len(rows), _SNIFFED_LINES)), key=lambda k: -min(filled[k], usual))
    naming = (k for k in top if name_key(column or "") in map(name_key, grid[rows[k]].as_py()))
    first = next(naming, top[0]) if column else top[0]
    if len(rows := rows[first:]) < 2:
        return None

    used = np.flatnonzero(np.bincount(column_of[row_of >= rows[0]]))  # A title may be wider.
    begins, ends = starts[rows], starts[rows + 1]
    columns = [cells.take(pa.array(begins + k, mask=begins + k >= ends)) for k in used]
    header = [tidy_name(each[0].as_py() or "") for each in columns]
    table = Sheet(path, header, [each[1:] for each in columns], rows[1:] + 1, delimiter)
    if len(header) > 1 and not header[-1]:
        place = table.place(np.argmax(table.columns[-1].is_valid()))
        raise InputError(f"{place} has more cells than the header; name them or delete them")
    return table


def _trimmed(cells: Column) -> Column:
    cells = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pc.if_else(pc.equal(cells, ""), None, cells)
