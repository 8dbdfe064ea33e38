"""Reads a CSV file and its like.

pyarrow parses a regular file. What it cannot take, or might take wrongly, goes through Python's
csv module, which is slower but follows each line: rows of unequal length, and line breaks or
spaces next to quotes.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from qkzoo.datamodules.readers.cells import GAPS, Column, TextColumn, gaps_in, matching, name_key
from qkzoo.datamodules.readers.columns import is_id_name
from qkzoo.datamodules.readers.header import Request, Row, filled_width, find_header, usual_width
from qkzoo.datamodules.readers.numerals import is_number, proven_marks
from qkzoo.datamodules.readers.rows import Numbered, first_rows, gather
from qkzoo.datamodules.readers.sheet import Sheet
from qkzoo.errors import InputError

_DELIMITERS = "\t;|,"  # The first wins a tie, since a comma may also be a decimal mark.
_FIRST_LINES = 200
_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class _Layout:
    """What a file's first lines tell.

    Args:
        first_line: That of the data, from 1.
        sample: The first rows of data.
    """

    delimiter: str
    header: Row
    first_line: int
    sample: Sequence[Row]


def read_delimited(request: Request, encoding: str, as_text: Sequence[str] | None) -> Sheet:
    """Read a file. Numbers are parsed at once, except in the columns ``as_text``; None is all."""
    with request.path.open(encoding=encoding) as file:
        layout = _find_layout(request, list(islice(file, _FIRST_LINES)))
    for names in [None] if as_text is None else [as_text, None]:
        with suppress(pa.ArrowInvalid):
            if (sheet := _read_regular(request, encoding, layout, names)) is not None:
                return sheet
    with request.path.open(encoding=encoding) as file:
        lines = islice(file, layout.first_line - 1, None)
        rows = _checked_rows(request, lines, layout)
        return gather(request.path, layout.header, rows, layout.delimiter)


def _find_layout(request: Request, lines: list[str]) -> _Layout:
    delimiter = _find_delimiter(request, lines)
    numbers, rows = first_rows(_split(lines, delimiter))
    header, start = find_header(request, rows, [f"line {number}" for number in numbers])
    first_line, sample = numbers[start], rows[start:]
    if request.has_header and _has_row_names(header, sample, lines[first_line - 1]):
        header = ["", *header]
    return _Layout(delimiter, header, first_line, sample)


def _find_delimiter(request: Request, lines: list[str]) -> str:
    """Choose the one that brings out the known names, or else gives most rows one length."""

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = first_rows(_split(lines, delimiter))[1]
        if not rows or (width := usual_width(rows)) == 1:
            return ()
        named = max(map(request.named_in, rows))
        return named, sum(len(row) == width for row in rows), sum(map(is_number, rows[-1]))

    merits = {each: merit(each) for each in _DELIMITERS if any(each in line for line in lines)}
    if any(merits.values()):
        return max(merits, key=merits.__getitem__)
    # Spaces may as well be part of a lone column of names, so they must set off numbers.
    last = next((line.split() for line in reversed(lines) if line.strip()), [])
    return " " if sum(map(is_number, last)) > 1 and merit(" ") else ","


def _has_row_names(header: Row, sample: Sequence[Row], first_line: str) -> bool:
    """Whether each row begins with a name that has no cell above it, as R's write.table has it."""
    if {len(row) for row in sample} != {len(header) + 1} or not any(row[-1] for row in sample):
        return False
    names = [row[0] for row in sample]
    are_names = first_line.startswith('"') or names == [str(k + 1) for k in range(len(names))]
    return are_names and len(set(names)) == len(names) and not is_id_name(header[0])


def _read_regular(
    request: Request, encoding: str, layout: _Layout, as_text: Sequence[str] | None
) -> Sheet | None:
    width, length = filled_width(layout.header), usual_width(layout.sample)
    if length < width or layout.delimiter == " ":
        return None
    marks = proven_marks(cell for row in layout.sample for cell in row)
    types = dict.fromkeys(map(str, range(length)), _TEXT)
    if as_text is not None and len(marks) < 2:
        types |= _number_types(layout, marks, as_text)
    table = arrow_csv.read_csv(
        request.path,
        arrow_csv.ReadOptions(
            column_names=list(types),
            skip_rows=layout.first_line - 1,
            encoding="utf8" if encoding in ("ascii", "utf-8", "utf-8-sig") else encoding,
        ),
        # Empty lines are kept at first, so that the rows count the lines.
        arrow_csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            column_types=types, null_values=GAPS, decimal_point=max(marks, default=".")
        ),
    )
    columns: list[Column] = []
    for column in table.columns:
        if column.type == _TEXT:
            column = column.combine_chunks()
            if matching(column.dictionary, r'(?s)(.*[\r\n]| +").*').any():
                return None
            column = TextColumn.of(column)
        columns.append(column)
    if not all(gaps_in(unnamed, ("",)).all() for unnamed in columns[width:]):
        return None
    lines = np.arange(len(table)) + layout.first_line
    sheet = Sheet(request.path, list(layout.header[:width]), columns[:width], lines)
    return replace(sheet, delimiter=layout.delimiter, decimal_marks=marks).without_empty_rows()


def _number_types(
    layout: _Layout, marks: set[str], as_text: Sequence[str]
) -> dict[str, pa.DataType]:
    """Return the types of the columns that begin with plain numbers, by their position."""
    # Until the decimal mark is certain, only whole numbers are safe from being misread.
    mark = max(marks, default="." if layout.delimiter == "," else "")
    decimals = f"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?" if mark else ""
    is_plain = re.compile(f"-?[0-9]{{0,15}}{decimals}").fullmatch  # A longer id would be rounded.
    excluded = {"", *map(name_key, as_text)}
    columns = zip(layout.header, zip(*layout.sample, strict=False), strict=False)
    return {
        str(position): pa.float64() if mark else pa.int64()
        for position, (name, cells) in enumerate(columns)
        if name_key(name) not in excluded and all(map(is_plain, set(cells).difference(GAPS)))
    }


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Numbered]:
    """Yield each row with the number of its first line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while True:
        line, limit = reader.line_num + 1, csv.field_size_limit(2**31 - 1)
        try:
            row = next(reader, None)
        finally:
            csv.field_size_limit(limit)  # It is the whole process's.
        if row is None:
            return
        yield line, row


def _checked_rows(request: Request, lines: Iterable[str], layout: _Layout) -> Iterator[Numbered]:
    """Yield the rows of data, but refuse a stray quote, which makes one cell of several lines."""
    spanned: list[str] = []  # the lines of the current row

    def recorded() -> Iterator[str]:
        for line in lines:
            spanned.append(line)
            yield line
        spanned.append("")  # Within a row, only an open quote reads past the end.

    needed = max(filled_width(layout.header) - 1, 1)
    for number, row in _split(recorded(), layout.delimiter):
        line = number + layout.first_line - 1
        if not spanned[-1]:
            raise InputError(
                f"{request.path}: the quote that opens on line {line} is never closed; "
                "close it or delete it"
            )
        are_rows = (each.count(layout.delimiter) >= needed for each in spanned if each.strip())
        if len(spanned) > 1 and layout.delimiter != " " and all(are_rows):
            raise InputError(
                f"{request.path}: a lone quote on line {line} joins the rows up to line "
                f'{line + len(spanned) - 1} into one; delete it, or write a cell of " as """"'
            )
        spanned.clear()
        yield line, row
