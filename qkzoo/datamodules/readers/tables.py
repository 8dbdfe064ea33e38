"""Finds the table in a CSV, ARFF, Parquet or Excel file, as people save them."""

import codecs
import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from qkzoo.datamodules.readers.arff import read_arff
from qkzoo.datamodules.readers.cells import TextColumn, tidy_name
from qkzoo.datamodules.readers.delimited import read_delimited
from qkzoo.datamodules.readers.header import Request, find_header, fullest_first
from qkzoo.datamodules.readers.origin import raised_within
from qkzoo.datamodules.readers.rows import Numbered, first_rows, gather
from qkzoo.datamodules.readers.sheet import Sheet
from qkzoo.errors import InputError
from qkzoo.files import find_encoding

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".arff", *PARQUET, *WORKBOOKS)


def read_table(
    path: Path,
    known: Sequence[str] = (),
    *,
    header: bool = True,
    sheet: str | None = None,
    encoding: str | None = None,
    as_text: Sequence[str] | None = None,
) -> Sheet:
    """Read a table, without its empty rows and any title.

    Args:
        path: The file.
        known: Columns that the table is known to have, which tell the header from a title.
        header: Whether a text file or a workbook has one. If not, its columns are named 1, 2, ...
        sheet: A workbook's sheet. It may be left out if only one can be meant.
        encoding: A text file's, unless it is UTF-8, UTF-16 or Windows' cp1252.
        as_text: The columns whose spelling matters, as in the id 007; by default all. A large CSV
            file is read faster if the others may be parsed as numbers at once.
    """
    if not path.is_file():
        raise FileNotFoundError(f"there is no table at {path}; give a CSV, Parquet or xlsx file")
    suffix, request = path.suffix.lower(), Request(path, known, header)
    try:
        if suffix in PARQUET:
            return _read_parquet(request)
        if suffix in WORKBOOKS:
            return replace(_read_workbook(request, sheet), numbered=not header)
        encoding = _encoding(path, encoding)
        if suffix == ".arff":
            return replace(read_arff(path, encoding), encoding=encoding)
        table = read_delimited(request, encoding, as_text)
        return replace(table, encoding=encoding, numbered=not header)
    except (InputError, OSError, MemoryError):
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text; name its encoding with --data.encoding"
        ) from error
    except Exception as error:  # Each reader has its own errors, with no common base.
        is_the_files = isinstance(error, csv.Error | pa.ArrowException)
        if not (is_the_files or raised_within(error, "pandas")):
            raise
        raise _unreadable(path, error) from error


def _encoding(path: Path, named: str | None) -> str:
    if named is not None:
        try:
            return codecs.lookup(named).name
        except LookupError:
            raise InputError(f"data.encoding {named!r} is unknown; give one like cp1251") from None
    if (found := find_encoding(path)) is None:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or cp1252; name its encoding with "
            "--data.encoding, or if it is a workbook or Parquet, give it that suffix"
        )
    return found


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} cannot be read as a table ({str(error).strip()[:200]}); "
        "save it again as CSV, Parquet or xlsx"
    )


def _read_workbook(request: Request, chosen: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(request.path) as book:
            if chosen is not None and chosen not in book.sheet_names:
                raise InputError(
                    f"{request.path} has no sheet {chosen!r}; its sheets are {book.sheet_names}"
                )
            names = book.sheet_names if chosen is None else [chosen]
            merges = request.path.suffix.lower() != ".ods"  # calamine cannot tell an .ods file's
            sheets = {name: _sheet_rows(book, name, merges) for name in names}
    except CalamineError as error:
        raise _unreadable(request.path, error) from error
    rows = sheets[_choose_sheet(request, sheets)]
    numbers, first = first_rows(rows)
    header, start = find_header(request, first, [f"row {number}" for number in numbers])
    return gather(request.path, header, rows[numbers[start] - 1 :], None)


def _sheet_rows(book: Any, name: str, merges: bool) -> list[Numbered]:
    """Return a worksheet's cells as text. One that is merged over several rows is in each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return list(enumerate(rows, 1))


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _choose_sheet(request: Request, sheets: dict[str, list[Numbered]]) -> str:
    """Prefer a sheet with the known names on top to one that merely lists them."""
    merits = {}
    for name, numbered in sheets.items():
        if len(rows := first_rows(numbered)[1]) > request.has_header:
            on_top = request.named_in(rows[fullest_first(rows)[0]])
            merits[name] = on_top, max(map(request.named_in, rows))
    if not merits:
        raise request.no_table()
    best = [name for name in merits if merits[name] == max(merits.values())]
    lacks_names = request.known and request.has_header and not any(merits[best[0]])
    if len(best) > 1 and not lacks_names:
        raise InputError(
            f"{request.path} has tables on the sheets {best}; "
            "keep one, or for a Table's own file choose it with --data.sheet"
        )
    return max(best, key=lambda name: len(sheets[name]))


def _read_parquet(request: Request) -> Sheet:
    import pandas as pd

    frame = pd.read_parquet(request.path)
    frame = frame.reset_index(drop=frame.index.names == [None]).dropna(how="all")
    if not len(frame):
        raise request.no_table()
    columns = [
        pa.chunked_array(pa.array(column))
        if column.dtype.kind in "iuf"
        else TextColumn.of(pa.array(column.astype("string")))
        for _, column in frame.items()
    ]
    header = list(map(tidy_name, frame.columns))
    return Sheet(request.path, header, columns, frame.index.to_numpy() + 1)
